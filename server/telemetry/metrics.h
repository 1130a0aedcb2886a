#ifndef OPSERVE_SERVER_TELEMETRY_METRICS_H_
#define OPSERVE_SERVER_TELEMETRY_METRICS_H_

#include <memory>
#include <string>

#include "core/runtime/engine.h"
#include "server/auth/access_control.h"
#include "server/memory/read_queue.h"
#include "server/models/model_table.h"
#include "server/telemetry/request_counts.h"
#include "server/telemetry/run_metrics.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace opserve {

class SequenceTable;

struct MetricSources {
  const Engine& engine;
  const ModelTable& models;
  const SequenceTable& sequences;
  const HostAllocator& allocator;
  const RequestCounts& requests;
  const ReadQueue& reads;
  RunMetrics& runs;
  const AccessControl& access;
};

// Serves /metrics on its own threads, which read the sources at each scrape.
class MetricsServer {
 public:
  static absl::StatusOr<MetricsServer> Start(const std::string& listen, MetricSources sources);

  // With the port that was chosen, if it was given as 0.
  const std::string& address() const { return address_; }

 private:
  std::string address_;
  std::shared_ptr<prometheus::Collectable> collector_;
  std::shared_ptr<prometheus::Exposer> exposer_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_TELEMETRY_METRICS_H_
