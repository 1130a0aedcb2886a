#include "server/telemetry/run_metrics.h"

#include <algorithm>
#include <array>

namespace opserve {
namespace {

constexpr std::array kSeconds = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                 0.05,   0.1,     0.25,   0.5,   1.0,    2.5,   10.0, 60.0};
constexpr std::array kRows = {1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0};

}  // namespace

void Histogram::Add(double value) {
  ++counts[std::ranges::lower_bound(bounds, value) - bounds.begin()];
  sum += value;
}

RunMetrics::Series::Series()
    : total(kSeconds), queue(kSeconds), compute(kSeconds), batch_rows(kRows) {}

void RunMetrics::Observe(const RunRecord& record) {
  const std::scoped_lock lock(mutex_);
  Series& series = SeriesOf(record.model);
  ++series.outcomes[record.code];
  if (record.code != absl::StatusCode::kOk) return;
  series.total.Add(record.total_seconds);
  series.queue.Add(record.queue_seconds);
  series.compute.Add(record.compute_seconds);
  if (record.counts_batch) series.batch_rows.Add(static_cast<double>(record.batch_rows));
}

RunMetrics::Series& RunMetrics::SeriesOf(std::string_view model) {
  if (model.empty()) return unnamed_;
  if (const auto found = named_.find(model); found != named_.end()) return found->second;
  return named_.size() < kMaxNamedModels ? named_[std::string(model)] : other_;
}

RunMetrics::ByModel RunMetrics::Collect(
    absl::FunctionRef<bool(const std::string& model)> is_loaded) {
  std::unique_lock lock(mutex_);
  ByModel all = named_;
  const bool full = named_.size() == kMaxNamedModels;
  // No model's name starts with a slash.
  all.emplace("/unnamed", unnamed_);
  if (!other_.outcomes.empty()) all.emplace("/other", other_);
  lock.unlock();
  for (const auto& [model, series] : all) {
    if (!full || model.starts_with('/') || is_loaded(model)) continue;
    const std::scoped_lock erasing(mutex_);
    named_.erase(model);
  }
  return all;
}

}  // namespace opserve
