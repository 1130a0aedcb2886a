#ifndef OPSERVE_SERVER_HTTP_METRICS_HANDLER_H_
#define OPSERVE_SERVER_HTTP_METRICS_HANDLER_H_

#include <functional>

#include "server/http/http_server.h"
#include "server/telemetry/metrics.h"

namespace opserve::http {

// Serves /metrics, the status page at /, and KServe's two paths for health. `metrics` must outlive
// the handler.
Server::Handler MakeMetricsHandler(Metrics& metrics, std::function<bool()> is_ready,
                                   bool on_loopback);

}  // namespace opserve::http

#endif  // OPSERVE_SERVER_HTTP_METRICS_HANDLER_H_
