#ifndef OPSERVE_SERVER_TELEMETRY_RUN_METRICS_H_
#define OPSERVE_SERVER_TELEMETRY_RUN_METRICS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/models/run_record.h"

namespace opserve {

// The most models that have series of their own.
inline constexpr size_t kMaxNamedModels = 100;

struct Histogram {
  explicit Histogram(std::span<const double> upper_bounds)
      : bounds(upper_bounds), counts(upper_bounds.size() + 1) {}

  void Add(double value);

  std::span<const double> bounds;
  std::vector<uint64_t> counts;  // The last is of the values above all bounds.
  double sum = 0;
};

// The outcomes, times and batch sizes of runs, for a bounded number of models. Thread-safe.
class RunMetrics final : public RunObserver {
 public:
  struct Series {
    Series();

    std::map<absl::StatusCode, uint64_t> outcomes;
    // Of the runs that succeeded.
    Histogram total;
    Histogram queue;
    Histogram compute;
    Histogram batch_rows;  // One value for each batch.
  };
  using ByModel = std::map<std::string, Series, std::less<>>;

  void Observe(const RunRecord& record) override;

  // Returns the series by model label. If the limit on models is reached, it then drops the series
  // of models that are no longer loaded.
  ByModel Collect(absl::FunctionRef<bool(const std::string& model)> is_loaded);

 private:
  Series& SeriesOf(std::string_view model);

  std::mutex mutex_;
  ByModel named_;
  Series unnamed_;
  Series other_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_TELEMETRY_RUN_METRICS_H_
