#include "core/runtime/planner.h"

#include <memory>
#include <utility>

#include "core/autotune/cache/tuning_cache.h"
#include "core/autotune/rules/active_rules.h"
#include "core/base/fault_points.h"
#include "core/base/hash.h"
#include "core/runtime/execution.h"

namespace opserve {
namespace {

std::string FingerprintOf(const Plan& plan, const CompileContext& context) {
  std::string text =
      absl::StrCat(context.site.device.info().fingerprint, "\n",
                   context.host.device.info().fingerprint, "\n", plan.record.versions);
  for (const Step& step : plan.steps) absl::StrAppend(&text, step.problem, " ", step.tactic, "\n");
  return absl::StrCat(absl::Hex(Checksum(text), absl::kZeroPad16));
}

absl::StatusOr<Plan> CompileRecipe(const PlanRecipe& recipe, const CompileContext& context,
                                   Progress& progress) {
  ABSL_ASSIGN_OR_RETURN(TypedGraph graph,
                        Optimize(*recipe.model, *recipe.segment, recipe.inputs, context));
  size_t bytes = 0;
  for (const ValueId output : graph.outputs) bytes += graph.values[output].type.bytes();
  ABSL_RETURN_IF_ERROR(CheckOutputSize(bytes, recipe.max_output_bytes));
  return Compile(*recipe.model, std::move(graph), context, progress);
}

}  // namespace

absl::Status Planner::WithCompileContext(const PlanOptions& options, Worker& worker,
                                         const Cancellation& cancellation,
                                         absl::FunctionRef<absl::Status(CompileContext&)> work) {
  const std::shared_ptr<const AlgorithmSelector> rules = rules_.selector();
  bool excluded_by_rule = false;
  CompileContext context{.platform = platform_,
                         .site = worker.site(),
                         .host = worker.host(),
                         .backend = options.backend,
                         .reference = options.reference,
                         .cancellation = cancellation,
                         .precision = options.precision,
                         .deterministic = options.deterministic,
                         .rules = rules.get(),
                         .candidate_cache = &candidate_cache_,
                         .excluded_by_rule = &excluded_by_rule};
  return work(context);
}

absl::StatusOr<PlanPtr> Planner::Build(const std::string& key, PlanRecipe recipe,
                                       const PlanningContext& planning) {
  PausePoint("plan");
  auto cached = std::make_shared<CachedPlan>();
  cached->key = key;
  cached->cache_generation = tuning_state_.cache.generation();
  cached->failures = tuning_state_.failures;
  Tuner::Options tuning = planning.tuning;
  const Tuner::Policy policy = tuning.policy;
  if (policy == Tuner::Policy::kMeasureIfFree) {
    // Background tuning can last minutes, and must stop timing a tactic that is banned meanwhile.
    tuning.check_cancelled = [&, rules = rules_.generation()] {
      return rules == rules_.generation() ? planning.tuning.check_cancelled()
                                          : absl::AbortedError("the rules have changed");
    };
  }
  Tuner tuner(tuning_state_, std::move(tuning));
  const auto build = [&](CompileContext& context) -> absl::Status {
    if (recipe.options.tuned) context.tuner = &tuner;
    context.timer = planning.slicer;
    ABSL_ASSIGN_OR_RETURN(cached->plan, CompileRecipe(recipe, context, planning.progress));
    // The compiler skips an alternative that returns an error. If the error came from the tuner,
    // the alternative was never tried, so the plan must not be kept.
    ABSL_RETURN_IF_ERROR(tuner.status());
    cached->fingerprint = FingerprintOf(cached->plan, context);
    cached->rules_generation = context.rules->generation();
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(
      WithCompileContext(recipe.options, planning.worker, planning.cancellation, build));
  if (policy == Tuner::Policy::kMeasure || policy == Tuner::Policy::kMeasureIfFree) {
    // Do not invalidate the plan for entries that it has just written.
    cached->cache_generation = tuning_state_.cache.generation();
    cached->failures = tuning_state_.failures;
  }
  cached->dependencies = tuner.dependencies();
  if (cached->provisional()) cached->recipe = std::move(recipe);
  return cached;
}

bool Planner::IsCurrent(const CachedPlan& cached) const {
  if (cached.rules_generation != rules_.generation()) return false;
  // Background tuning will replace a provisional plan, so new measurements do not invalidate it. A
  // new failure may, because the plan could be running the tactic that failed.
  if (cached.provisional() && cached.failures == tuning_state_.failures) return true;
  const uint64_t generation = tuning_state_.cache.generation();
  if (generation == cached.cache_generation) return true;
  if (tuning_state_.cache.ChangedSince(cached.cache_generation, cached.dependencies.entries))
    return false;
  cached.cache_generation = generation;
  return true;
}

}  // namespace opserve
