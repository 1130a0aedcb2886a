#include "server/models/model_statistics.h"

#include <chrono>

namespace opserve {

void ModelStatistics::Observe(const RunRecord& record) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const std::scoped_lock lock(mutex_);
  totals_.last_request_ms = std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
  if (record.code != absl::StatusCode::kOk) {
    totals_.failure.Add(record.total_seconds);
    return;
  }
  totals_.success.Add(record.total_seconds);
  totals_.rows += record.rows;
  totals_.queue_seconds += record.queue_seconds;
  totals_.compute_seconds += record.compute_seconds;
  if (record.counts_batch) totals_.runs[record.batch_rows].Add(record.compute_seconds);
}

void ModelStatistics::AddRefusal(double seconds) {
  Observe({.code = absl::StatusCode::kInvalidArgument, .total_seconds = seconds});
}

void ModelStatistics::AddCodecTime(double decode_seconds, double encode_seconds) {
  const std::scoped_lock lock(mutex_);
  totals_.success.seconds += decode_seconds + encode_seconds;
  totals_.decode_seconds += decode_seconds;
  totals_.encode_seconds += encode_seconds;
}

ModelStatistics::Totals ModelStatistics::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

}  // namespace opserve
