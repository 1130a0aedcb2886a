#ifndef OPSERVE_SERVER_MODELS_RUN_MODEL_H_
#define OPSERVE_SERVER_MODELS_RUN_MODEL_H_

#include "core/runtime/engine.h"
#include "server/models/model_table.h"
#include "server/models/run_record.h"

namespace opserve {

// How every front end runs a model: in a batch or alone, and counted. Thread-safe.
class Dispatcher {
 public:
  struct Outcome {
    RunResult result;        // Its outputs may be parts of a batch's, and so not aligned.
    int64_t batch_rows = 0;  // 0 if the model is not batched.
  };

  // `observer` may be null.
  Dispatcher(Engine& engine, HostAllocator& allocator, RunObserver* observer)
      : engine_(engine), allocator_(allocator), observer_(observer) {}

  absl::StatusOr<Outcome> Run(const LoadedModel& target, const NamedTensors& feeds,
                              const RunOptions& options, RunControl& control);

 private:
  absl::StatusOr<RunResult> RunOrBatch(const LoadedModel& target, const NamedTensors& feeds,
                                       const RunOptions& options, RunControl& control,
                                       RunRecord& record);

  Engine& engine_;
  HostAllocator& allocator_;
  RunObserver* const observer_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_RUN_MODEL_H_
