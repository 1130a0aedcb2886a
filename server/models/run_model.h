#ifndef OPSERVE_SERVER_MODELS_RUN_MODEL_H_
#define OPSERVE_SERVER_MODELS_RUN_MODEL_H_

#include "server/models/loaded_model.h"

namespace opserve {

// Runs one request, from any protocol. It checks the feeds, passes them to the engine with the
// model's batching settings, and reports the run to `metrics` and to the model's own observer.
// If `variant` is given, that runs in the model's place, and the caller has checked the feeds.
// Thread-safe.
absl::StatusOr<RunResult> RunModel(Engine& engine, const LoadedModel& target,
                                   const NamedTensors& feeds, const RunOptions& options,
                                   Scheduling scheduling, RunControl& control, RunObserver& metrics,
                                   const Model* variant = nullptr);

// Likewise, but it computes only the outputs in `fetch`.
absl::StatusOr<RunResult> RunForOutputs(Engine& engine, const LoadedModel& target,
                                        const NamedTensors& feeds, const Strings& fetch,
                                        const RunOptions& options, RunControl& control,
                                        RunObserver& metrics);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_RUN_MODEL_H_
