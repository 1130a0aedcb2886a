#include "server/models/run_model.h"

#include "core/base/fault_points.h"
#include "core/base/stopwatch.h"
#include "server/models/model_config.h"
#include "server/models/model_interface.h"

namespace opserve {

absl::StatusOr<RunResult> RunModel(Engine& engine, const LoadedModel& target,
                                   const NamedTensors& feeds, const RunOptions& options,
                                   Scheduling scheduling, RunControl& control,
                                   RunObserver& metrics) {
  PausePoint("dispatch");
  const Stopwatch watch;
  scheduling.batching = target.batching;
  const absl::Status checked = CheckFeeds(target, feeds);
  absl::StatusOr<RunResult> run =
      checked.ok() ? engine.Run(*target.model, feeds, options, control, scheduling) : checked;
  RunRecord record{target.name, run.status().code(), watch.seconds()};
  if (run.ok()) {
    if (!target.is_one_shot) engine.RecordShapes(*target.model, feeds, options);
    const bool has_batch_axis = target.batching.enabled() ||
                                (target.config && target.config->settings.max_batch_size() > 0);
    record.queue_seconds = run->queue_seconds;
    record.compute_seconds = run->compute_seconds;
    record.rows = has_batch_axis ? run->rows : 1;
    record.batch_rows = has_batch_axis ? run->batch.rows : run->batch.requests;
    record.counts_batch = run->batch.is_first;
  }
  metrics.Observe(record);
  if (target.observer != nullptr) target.observer->Observe(record);
  PausePoint("respond");
  return run;
}

}  // namespace opserve
