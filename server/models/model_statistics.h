#ifndef OPSERVE_SERVER_MODELS_MODEL_STATISTICS_H_
#define OPSERVE_SERVER_MODELS_MODEL_STATISTICS_H_

#include <cstdint>
#include <map>
#include <mutex>

#include "server/models/run_record.h"

namespace opserve {

// Accumulates statistics for one version of a model since it was loaded. Thread-safe.
class ModelStatistics : public RunObserver {
 public:
  struct TimedCount {
    void Add(double more_seconds) {
      ++count;
      seconds += more_seconds;
    }

    uint64_t count = 0;
    double seconds = 0;
  };

  struct Totals {
    int64_t last_request_ms = 0;  // Since 1970.
    uint64_t rows = 0;
    TimedCount success;
    TimedCount failure;
    // Of the requests that succeeded.
    double queue_seconds = 0;
    double compute_seconds = 0;
    double decode_seconds = 0;
    double encode_seconds = 0;
    std::map<int64_t, TimedCount> runs;  // By batch size.
  };

  void Observe(const RunRecord& record) override;

  // A protocol reports what a RunRecord lacks: a request that it refused before the run, and the
  // time that it spent decoding and encoding a successful one.
  void AddRefusal(double seconds);
  void AddCodecTime(double decode_seconds, double encode_seconds);

  Totals totals() const;

 private:
  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_MODEL_STATISTICS_H_
