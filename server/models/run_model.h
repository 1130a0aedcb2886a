#ifndef OPSERVE_SERVER_MODELS_RUN_MODEL_H_
#define OPSERVE_SERVER_MODELS_RUN_MODEL_H_

#include "server/models/loaded_model.h"

namespace opserve {

// Runs one request, from any protocol. It checks the feeds, passes them to the model's scheduler,
// and reports the run to `metrics` and to the model's own observer. Thread-safe.
absl::StatusOr<ScheduledResult> RunModel(const LoadedModel& target, const NamedTensors& feeds,
                                         const RunOptions& options, RunControl& control,
                                         RunObserver& metrics);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_RUN_MODEL_H_
