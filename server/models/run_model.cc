#include "server/models/run_model.h"

#include "core/base/fault_points.h"
#include "core/base/stopwatch.h"
#include "core/compiler/model_variant.h"
#include "server/models/model_config.h"
#include "server/models/model_interface.h"

namespace opserve {

absl::StatusOr<RunResult> RunModel(Engine& engine, const LoadedModel& target,
                                   const NamedTensors& feeds, const RunOptions& options,
                                   Scheduling scheduling, RunControl& control, RunObserver& metrics,
                                   const Model* variant) {
  PausePoint("dispatch");
  const Stopwatch watch;
  scheduling.batching = target.batching;
  const absl::Status checked = variant == nullptr ? CheckFeeds(target, feeds) : absl::OkStatus();
  const Model& model = variant == nullptr ? *target.model : *variant;
  absl::StatusOr<RunResult> run =
      checked.ok() ? engine.Run(model, feeds, options, control, scheduling) : checked;
  RunRecord record{target.name, run.status().code(), watch.seconds()};
  if (run.ok()) {
    if (!target.is_one_shot && variant == nullptr)
      engine.RecordShapes(*target.model, feeds, options);
    const bool has_batch_axis = target.batching.enabled() ||
                                (target.config && target.config->settings.max_batch_size() > 0) ||
                                (target.config && target.config->has_implied_rows);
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

absl::StatusOr<RunResult> RunForOutputs(Engine& engine, const LoadedModel& target,
                                        const NamedTensors& feeds, const Strings& fetch,
                                        const RunOptions& options, RunControl& control,
                                        RunObserver& metrics) {
  ABSL_RETURN_IF_ERROR(CheckFetch(target, fetch));
  ABSL_RETURN_IF_ERROR(CheckFeeds(target, feeds));
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> variant,
                        engine.VariantOf(*target.model, {fetch}));
  return RunModel(engine, target, feeds, options, {}, control, metrics, variant.get());
}

}  // namespace opserve
