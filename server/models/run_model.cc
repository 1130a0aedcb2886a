#include "server/models/run_model.h"

#include "core/base/fault_points.h"
#include "core/base/stopwatch.h"
#include "server/scheduling/batcher.h"
#include "server/models/model_interface.h"

namespace opserve {

absl::StatusOr<Dispatcher::Outcome> Dispatcher::Run(const LoadedModel& target,
                                                    const NamedTensors& feeds,
                                                    const RunOptions& options,
                                                    RunControl& control) {
  PausePoint("dispatch");
  const Stopwatch watch;
  RunRecord record{.model = target.name};
  absl::StatusOr<RunResult> result = RunOrBatch(target, feeds, options, control, record);
  record.code = result.status().code();
  record.total_seconds = watch.seconds();
  if (result.ok()) {
    record.queue_seconds = result->queue_seconds;
    record.compute_seconds = result->compute_seconds;
  }
  for (RunObserver* const observer : {observer_, target.observer.get()}) {
    if (observer != nullptr) observer->Observe(record);
  }
  PausePoint("respond");
  ABSL_RETURN_IF_ERROR(result.status());
  return Outcome{*std::move(result), target.scheduler == nullptr ? 0 : record.batch_rows};
}

absl::StatusOr<RunResult> Dispatcher::RunOrBatch(const LoadedModel& target,
                                                 const NamedTensors& feeds,
                                                 const RunOptions& options, RunControl& control,
                                                 RunRecord& record) {
  ABSL_RETURN_IF_ERROR(CheckFeeds(target, feeds));
  const Model& model = *target.model;
  std::optional<BatchableRequest> request;
  if (target.scheduler != nullptr) request = AsBatchable(model, feeds, options);
  if (request) {
    record.batch_rows = record.rows = request->rows;
    if (std::optional<absl::StatusOr<BatchedResult>> answer =
            target.scheduler->Run(model, *std::move(request), options, allocator_, control)) {
      ABSL_ASSIGN_OR_RETURN(BatchedResult batched, *std::move(answer));
      record.batch_rows = batched.batch_rows;
      record.counts_batch = batched.counts_batch;
      return std::move(batched.result);
    }
  }
  ABSL_ASSIGN_OR_RETURN(RunResult result, engine_.Run(model, feeds, options, control));
  if (!target.one_shot) engine_.RecordShapes(model, feeds, options);
  return result;
}

}  // namespace opserve
