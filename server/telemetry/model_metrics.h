#ifndef OPSERVE_SERVER_TELEMETRY_MODEL_METRICS_H_
#define OPSERVE_SERVER_TELEMETRY_MODEL_METRICS_H_

#include <array>
#include <memory>
#include <mutex>
#include <set>
#include <span>

#include "server/models/loaded_model.h"
#include "server/telemetry/metrics_page.h"

namespace opserve {

// Reports each model's ModelStats. Models without a name share one series, as do the named ones
// beyond a limit. Thread-safe.
class ModelMetrics {
 public:
  void Add(std::span<const LoadedModel> models, MetricsPage& page);

  using Counts = std::array<double, 12>;  // One for each metric.

 private:
  // A series that sums several models. It keeps what the unloaded ones had, so it never falls.
  struct Sum {
    Counts Total();

    std::set<std::shared_ptr<const ModelStats>> members;
    Counts of_unloaded{};
  };

  std::mutex mutex_;
  Sum unnamed_;
  Sum other_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_TELEMETRY_MODEL_METRICS_H_
