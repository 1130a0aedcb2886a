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

namespace opserve {

class SequenceTable;

struct MetricSources {
  const Engine& engine;
  const ModelTable& models;
  const SequenceTable& sequences;
  const Platform& platform;
  const RequestCounts& requests;
  const ReadQueue& reads;
  RunMetrics& runs;
  const AccessControl& access;
};

// Reads the sources whenever it is asked. Thread-safe.
class Metrics {
 public:
  explicit Metrics(MetricSources sources);
  ~Metrics();

  // In Prometheus's text format.
  std::string Text();
  // The same figures as a web page, with the hit rate of the last half hour.
  std::string StatusPage();

 private:
  class Collector;
  const std::unique_ptr<Collector> collector_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_TELEMETRY_METRICS_H_
