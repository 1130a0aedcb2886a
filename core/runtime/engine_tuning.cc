// The part of Engine that tunes a model on a user's samples.

#include <algorithm>

#include "core/base/stopwatch.h"
#include "core/compiler/continuity.h"
#include "core/runtime/background_tuner.h"
#include "core/runtime/calibration.h"
#include "core/runtime/engine.h"
#include "core/runtime/execution.h"
#include "core/runtime/placement.h"

namespace opserve {

absl::StatusOr<TuneReport> Engine::TuneOnSamples(const Model& model,
                                                 std::span<const NamedTensors> samples,
                                                 const RunOptions& options, RunControl& control) {
  const Stopwatch watch;
  const bool has_budget = options.max_error > 0 && !options.reference;
  if (has_budget) {
    ABSL_RETURN_IF_ERROR(CheckOutputsAreContinuous(model.graph()));
    if (Measures(config_.tuning)) {
      ABSL_RETURN_IF_ERROR(Calibrate(model, samples, options, control));
    }
  }
  TuneReport report;
  bool tuned = true;
  double before = 0;
  double after = 0;
  for (const NamedTensors& feeds : samples) {
    ABSL_ASSIGN_OR_RETURN(report.run, Tune(model, feeds, options, control));
    RecordShapes(model, feeds, options);
    tuned &= report.run.tuned;
    before += report.run.seconds_before / static_cast<double>(samples.size());
    after += report.run.seconds_after / static_cast<double>(samples.size());
    if (!report.run.approximate) continue;
    RunOptions exactly = options;
    exactly.max_error = 0;
    ABSL_ASSIGN_OR_RETURN(const RunResult exact,
                          Serve(model, feeds, exactly, {.warm_up = true}, control));
    report.error = std::max(report.error, ErrorOf(report.run.outputs, exact.outputs));
  }
  report.run.tuned = tuned;
  report.run.seconds_before = before;
  report.run.seconds_after = after;
  report.seconds = watch.seconds();
  return report;
}

absl::Status Engine::Calibrate(const Model& model, std::span<const NamedTensors> samples,
                               const RunOptions& options, RunControl& control) {
  ABSL_ASSIGN_OR_RETURN(const Target target, Resolve(options));
  Device* const device = placement_->Place(model, options.device, target.backend, target.device);
  // The trials count no lookups and are not admitted one by one, so this stands for them all.
  ABSL_ASSIGN_OR_RETURN(const Ticket admission,
                        pools_.at(device)->admission().Admit(absl::HashOf(model.handle())));
  const Ticket suspension = background_ == nullptr ? nullptr : background_->Suspend();
  const auto run = [&](const Trial& trial) {
    const RunOptions own{.device = options.device,
                         .backend = options.backend,
                         .profile = trial.profile,
                         .precision = trial.precision,
                         .deterministic = options.deterministic};
    return Serve(model, trial.feeds, own,
                 {.warm_up = true, .measure_first = trial.tune, .rounding = trial.rounding},
                 control);
  };
  const auto drop_plans = [&](const Rounding& rounding) {
    plans_->EraseIf(
        [&](const CachedPlan& plan) { return plan.recipe.options.rounding.get() == &rounding; });
  };
  ABSL_ASSIGN_OR_RETURN(
      const BudgetChoice choice,
      opserve::Calibrate(samples, options.max_error, {device->info(), run, drop_plans}));
  budget_choices_->Put({model, device->info(), options.max_error}, choice);
  model.stats()->observed_error = 0;
  return absl::OkStatus();
}

}  // namespace opserve
