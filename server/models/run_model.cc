#include "server/models/run_model.h"

#include "core/base/fault_points.h"
#include "core/base/stopwatch.h"
#include "server/models/model_interface.h"

namespace opserve {

absl::StatusOr<ScheduledResult> RunModel(const LoadedModel& target, const NamedTensors& feeds,
                                         const RunOptions& options, RunControl& control,
                                         RunObserver& metrics) {
  PausePoint("dispatch");
  const Stopwatch watch;
  const absl::Status checked = CheckFeeds(target, feeds);
  absl::StatusOr<ScheduledResult> run =
      checked.ok() ? target.scheduler->Run(*target.model, feeds, options, control) : checked;
  RunRecord record{target.name, run.status().code(), watch.seconds()};
  if (run.ok()) {
    record.queue_seconds = run->result.queue_seconds;
    record.compute_seconds = run->result.compute_seconds;
    record.rows = run->rows;
    record.batch_rows = std::max<int64_t>(run->batch_rows, 1);
    record.counts_batch = run->counts_batch;
  }
  metrics.Observe(record);
  if (target.observer != nullptr) target.observer->Observe(record);
  PausePoint("respond");
  return run;
}

}  // namespace opserve
