#ifndef OPSERVE_SERVER_TELEMETRY_TRITON_METRICS_H_
#define OPSERVE_SERVER_TELEMETRY_TRITON_METRICS_H_

#include "server/models/model_table.h"
#include "server/telemetry/metrics_page.h"

namespace opserve {

// The nv_inference_* metrics, which Triton's dashboards and autoscalers read.
void AddTritonMetrics(const ModelTable& models, MetricsPage& page);

}  // namespace opserve

#endif  // OPSERVE_SERVER_TELEMETRY_TRITON_METRICS_H_
