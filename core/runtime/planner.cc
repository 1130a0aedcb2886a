#include "core/runtime/planner.h"

#include <memory>
#include <utility>

#include "core/base/fault_points.h"
#include "core/base/hash.h"
#include "core/autotune/rules/rule_book.h"
#include "core/runtime/execution.h"
#include "core/autotune/cache/tuning_cache.h"

namespace opserve {
namespace {

std::string FingerprintOf(const Plan& plan, const PlanContext& context) {
  std::string text =
      absl::StrCat(context.site.device.info().fingerprint, "\n",
                   context.host.device.info().fingerprint, "\n", plan.record.versions);
  for (const Step& step : plan.steps) absl::StrAppend(&text, step.problem, " ", step.tactic, "\n");
  return absl::StrCat(absl::Hex(Checksum(text), absl::kZeroPad16));
}

absl::StatusOr<Plan> Follow(const PlanRecipe& recipe, const PlanContext& context,
                            Progress& progress) {
  ABSL_ASSIGN_OR_RETURN(TypedGraph graph,
                        Optimize(*recipe.model, *recipe.segment, recipe.inputs, context));
  size_t bytes = 0;
  for (const ValueId output : graph.outputs) bytes += graph.values[output].type.bytes();
  ABSL_RETURN_IF_ERROR(CheckOutputSize(bytes, recipe.max_output_bytes));
  return Compile(*recipe.model, std::move(graph), context, progress);
}

}  // namespace

absl::Status Planner::WithContextOf(const PlanOptions& options, Worker& worker,
                                    const Cancellation& cancellation,
                                    absl::FunctionRef<absl::Status(PlanContext&)> work) {
  const std::shared_ptr<const AlgorithmSelector> rules = rules_.selector();
  bool ruled = false;
  PlanContext context{.platform = platform_,
                      .site = worker.site(),
                      .host = worker.host(),
                      .backend = options.backend,
                      .reference = options.reference,
                      .tuner = nullptr,
                      .cancellation = cancellation,
                      .precision = options.precision,
                      .deterministic = options.deterministic,
                      .rules = rules.get(),
                      .lists = &lists_,
                      .ruled = &ruled};
  return work(context);
}

absl::StatusOr<PlanCache::Shared> Planner::Build(const std::string& key, PlanRecipe recipe,
                                                 const Workplace& place) {
  PausePoint("plan");
  auto ready = std::make_shared<ReadyPlan>();
  ready->key = key;
  ready->cache_generation = commons_.cache.generation();
  ready->failures = commons_.failures;
  Tuner::Options tuning = place.tuning;
  if (tuning.policy == Tuner::Policy::kMeasureIfFree) {
    // Background work can last minutes, and must not go on running what is banned meanwhile.
    tuning.may_go_on = [&, rules = rules_.generation()] {
      return rules == rules_.generation() ? place.tuning.may_go_on()
                                          : absl::AbortedError("the rules have changed");
    };
  }
  Tuner tuner(commons_, std::move(tuning));
  const auto build = [&](PlanContext& context) -> absl::Status {
    if (recipe.options.tuned) context.tuner = &tuner;
    context.turns = place.turns;
    ABSL_ASSIGN_OR_RETURN(ready->plan, Follow(recipe, context, place.progress));
    // The compiler may do without an alternative that fails, but not without one that is untried.
    ABSL_RETURN_IF_ERROR(tuner.status());
    ready->fingerprint = FingerprintOf(ready->plan, context);
    ready->rules_generation = context.rules->generation();
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(WithContextOf(recipe.options, place.worker, place.cancellation, build));
  if (place.tuning.policy == Tuner::Policy::kMeasure ||
      place.tuning.policy == Tuner::Policy::kMeasureIfFree) {
    // Its own measurements are no news to it.
    ready->cache_generation = commons_.cache.generation();
    ready->failures = commons_.failures;
  }
  ready->notes = tuner.notes();
  if (ready->provisional()) ready->recipe = std::move(recipe);
  return ready;
}

bool Planner::IsCurrent(const ReadyPlan& ready) const {
  if (ready.rules_generation != rules_.generation()) return false;
  // Background tuning replaces it in time, but a tactic that has failed must go at once.
  if (ready.provisional() && ready.failures == commons_.failures) return true;
  const uint64_t generation = commons_.cache.generation();
  if (generation == ready.cache_generation) return true;
  if (commons_.cache.ChangedSince(ready.cache_generation, ready.notes.entries)) return false;
  ready.cache_generation = generation;
  return true;
}

}  // namespace opserve
