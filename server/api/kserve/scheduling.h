#ifndef OPSERVE_SERVER_API_KSERVE_SCHEDULING_H_
#define OPSERVE_SERVER_API_KSERVE_SCHEDULING_H_

#include "core/runtime/request.h"
#include "inference/model_config.pb.h"
#include "server/api/kserve/parameters.h"

namespace opserve::kserve {

// Reads a request's `priority` and `timeout`, with the defaults that the model's settings give
// them.
absl::StatusOr<Scheduling> SchedulingOf(const Parameters& parameters,
                                        const inference::ModelDynamicBatching& settings);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_SCHEDULING_H_
