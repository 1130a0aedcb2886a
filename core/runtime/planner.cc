#include "core/runtime/planner.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "core/autotune/rules/active_rules.h"
#include "core/base/hash.h"
#include "core/base/stopwatch.h"
#include "core/compiler/plan_builder.h"
#include "core/compiler/verified_selection.h"

namespace opserve {
namespace {

std::string FingerprintOf(const Plan& plan, const CompileContext& context) {
  const std::string text =
      absl::StrCat(context.site.device.info().fingerprint, "\n",
                   context.host.device.info().fingerprint, "\n", plan.record.checksum);
  return absl::StrCat(absl::Hex(Checksum(text), absl::kZeroPad16));
}

// A plan that was not timed as a whole counts the time of its measured steps.
void RecordGain(const Selection& selection, CachedPlan& cached) {
  if (selection.alternatives && selection.alternatives->chosen_seconds > 0) {
    cached.seconds_before = selection.alternatives->default_seconds;
    cached.seconds_after = selection.alternatives->chosen_seconds;
    return;
  }
  double seconds = 0;
  for (const PreparedKernel& step : cached.plan.kernels) {
    if (step.option != nullptr && !step.op->choices.estimated) seconds += step.option->seconds;
  }
  cached.seconds_before = seconds + cached.plan.record.saved_seconds;
  cached.seconds_after = seconds;
}

// How often a problem must recur before it is measured. That rises while tuning gains nothing.
uint64_t MinRunsOf(const CachedPlan& cached) {
  constexpr double kCheapSeconds = 5e-4;
  constexpr int kPatience = 12;
  ModelStats& stats = *cached.recipe.stats;
  const auto has_free_sizes = [](const CompiledGraph::Op& op) { return !op.free.empty(); };
  if (cached.plan.record.seconds < kCheapSeconds ||
      std::ranges::none_of(cached.recipe.graph->ops, has_free_sizes) || --stats.eager_plans >= 0) {
    return 0;
  }
  return uint64_t{2} << std::clamp((stats.fruitless_plans - kPatience) / 2, 0, 6);
}

}  // namespace

absl::Status Planner::WithCompileContext(const PlanOptions& options, Worker& worker,
                                         const Cancellation& cancellation,
                                         absl::FunctionRef<absl::Status(CompileContext&)> work) {
  const std::shared_ptr<const AlgorithmSelector> rules = rules_.selector();
  CompileContext context{.platform = platform_,
                         .site = worker.site(),
                         .host = worker.host(),
                         .backend = options.backend,
                         .reference = options.reference,
                         .cancellation = cancellation,
                         .precision = options.precision,
                         .rounding = options.rounding.get(),
                         .deterministic = options.deterministic,
                         .rules = rules.get(),
                         .candidate_cache = &candidate_cache_};
  if (!context.site.device.info().is_host()) context.verdicts = &tuning_state_.verdicts;
  return work(context);
}

Planner::Compiled Planner::FindCompiled(const PlanRequest& request) {
  const Stopwatch watch;
  Compiled compiled{{request.key, request.root.weak_from_this(), request.root.stats(),
                     request.options, nullptr, rules_.generation()}};
  PlanRecipe& recipe = compiled.recipe;
  if (auto match = graphs_.Find(request.key.segment(), recipe.rules_generation, request.sizes)) {
    recipe.graph = std::move(match->graph);
    recipe.sizes = std::move(match->sizes);
    compiled.previous = std::move(match->latest);
    recipe.stats->bind_seconds += watch.seconds();
  }
  return compiled;
}

absl::Status Planner::Compile(const PlanRequest& request, const PlanningContext& planning,
                              PlanRecipe& recipe) {
  const Stopwatch watch;
  ModelStats& stats = *recipe.stats;
  const auto compile = [&](const CompileContext& context) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        recipe.graph, opserve::Compile(request.model, request.segment, request.inputs(), context));
    return absl::OkStatus();
  };
  const absl::Status status =
      WithCompileContext(request.options, planning.worker, planning.cancellation, compile);
  stats.compile_seconds += watch.seconds();
  ABSL_RETURN_IF_ERROR(status);
  ++stats.compilations;
  if (request.model.MarkCompiled(request.segment)) ++stats.recompilations;
  recipe.sizes = recipe.graph->symbols->Examples();
  graphs_.Record(recipe, nullptr);
  return absl::OkStatus();
}

absl::StatusOr<PlanPtr> Planner::Bind(const Compiled& compiled, const PlanningContext& planning,
                                      bool hurried, bool exact) {
  const Stopwatch watch;
  const PlanRecipe& recipe = compiled.recipe;
  TimingLookup timings(tuning_state_);
  PlanPtr plan;
  const auto bind = [&](CompileContext& context) -> absl::Status {
    if (recipe.options.tuned) context.timings = &timings;
    context.hurried = hurried && defers_;
    ABSL_ASSIGN_OR_RETURN(plan, Bind(recipe, compiled.previous.get(), context, exact));
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(
      WithCompileContext(recipe.options, planning.worker, planning.cancellation, bind));
  ++recipe.stats->bindings;
  recipe.stats->bind_seconds += watch.seconds();
  return plan;
}

absl::StatusOr<PlanPtr> Planner::TuneAndBind(const PlanRecipe& recipe,
                                             const PlanningContext& planning,
                                             Tuner::Options options, bool exact, bool retime) {
  const bool for_request = options.blocking;
  ++recipe.stats->plans_in_tuning;
  const absl::Cleanup done = [&] { --recipe.stats->plans_in_tuning; };
  TimingLookup timings(tuning_state_);
  Tuner tuner(timings, std::move(options));
  PlanPtr plan;
  const auto tune = [&](CompileContext& context) -> absl::Status {
    context.timings = &timings;
    const absl::Status tuned =
        Autotune(recipe.graph, recipe.sizes,
                 {context, tuner, *planning.slicer, planning.progress, exact, retime});
    recipe.stats->tuning_seconds += tuner.seconds();
    ABSL_RETURN_IF_ERROR(tuned);
    const Stopwatch watch;
    ABSL_ASSIGN_OR_RETURN(plan, Bind(recipe, nullptr, context, /*exact=*/false));
    if (for_request) {
      ++recipe.stats->bindings;
      recipe.stats->bind_seconds += watch.seconds();
    }
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(
      WithCompileContext(recipe.options, planning.worker, planning.cancellation, tune));
  return plan;
}

absl::StatusOr<bool> Planner::DropEntriesIfSlower(const CachedPlan& cached,
                                                  const PlanningContext& planning) {
  std::optional<PlanCheck> check;
  const auto compare = [&](CompileContext& context) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        check, CheckAgainstUntuned(cached.plan, cached.recipe.sizes, context, *planning.slicer));
    return absl::OkStatus();
  };
  const absl::Status status =
      WithCompileContext(cached.recipe.options, planning.worker, planning.cancellation, compare);
  cached.recipe.stats->tuning_seconds += planning.slicer->busy_seconds();
  ABSL_RETURN_IF_ERROR(status);
  if (!check) return false;
  cached.seconds_before = check->untuned_seconds;
  cached.seconds_after = check->seconds;
  if (!check->loses) return false;
  spdlog::warn("plan {} takes {:.3g} ms, and {:.3g} ms untuned, so its problems are measured again",
               cached.fingerprint, check->seconds * 1e3, check->untuned_seconds * 1e3);
  ++cached.recipe.stats->plans_retuned;
  tuning_state_.cache.Remove(cached.entries);
  return true;
}

absl::StatusOr<PlanPtr> Planner::Bind(const PlanRecipe& recipe, const CachedPlan* previous,
                                      const CompileContext& context, bool exact) {
  auto cached = std::make_shared<CachedPlan>();
  cached->recipe = recipe;
  cached->cache_generation = tuning_state_.cache.generation();
  cached->failures = tuning_state_.failures;
  const Plan* const earlier = previous == nullptr ? nullptr : &previous->plan;
  ABSL_ASSIGN_OR_RETURN(Selection selection,
                        SelectVerified(*recipe.graph, recipe.sizes, context,
                                       earlier == nullptr ? nullptr : &earlier->ops, exact));
  ABSL_ASSIGN_OR_RETURN(cached->plan, BuildPlan(recipe.graph, selection.graph, selection.assignment,
                                                context, earlier));
  cached->fingerprint = FingerprintOf(cached->plan, context);
  RecordLookups(selection.Lookups(), context.timings, *cached);
  if (context.timings != nullptr) RecordGain(selection, *cached);
  // Without timings there are no lookups, and a library's tactics were checked on other problems.
  const auto runs_library = [](const PreparedKernel& kernel) {
    return kernel.option != nullptr && !kernel.option->candidate.tactic.engine.empty();
  };
  cached->unverified |=
      context.timings == nullptr && std::ranges::any_of(cached->plan.kernels, runs_library);
  cached->unverified &= !exact;
  // A plan whose kernels were chosen under newer rules than its graph's must not be copied from.
  if (context.rules->generation() == recipe.rules_generation) graphs_.Record(recipe, cached);
  return cached;
}

void Planner::RecordLookups(std::span<const CacheLookup* const> lookups,
                            const TimingLookup* timings, CachedPlan& cached) {
  // What the first step that depends on them counts as, by entry.
  absl::flat_hash_map<EntryId, LookupOutcome> first_outcomes;
  const auto needs_tuning = [](const CacheLookup* x) { return x->can_be_measured() || x->partial; };
  if (defers_ && std::ranges::any_of(lookups, needs_tuning)) cached.min_runs = MinRunsOf(cached);
  for (const CacheLookup* const lookup : lookups) {
    cached.untimed |= lookup->untimed;
    cached.entries.push_back(lookup->entry);
    std::ranges::copy(lookup->sources, std::back_inserter(cached.entries));
    cached.incomplete |= lookup->can_be_measured();
    cached.partial |= lookup->partial;
    cached.short_of_memory |= lookup->outcome == LookupOutcome::kUnmeasured;
    cached.unverified |= lookup->can_be_measured() || lookup->by_range;
    if (defers_ && lookup->can_be_measured()) {
      Backlog::Added added = tuning_state_.backlog.Add(lookup->range, cached.min_runs);
      if (added.is_new) first_outcomes[lookup->entry] = lookup->outcome;
      cached.pending.push_back(std::move(added.item));
      cached.pending_bytes = std::max(cached.pending_bytes, lookup->bytes_to_measure);
    } else if (const TimingLookup::Attempt* const attempt = timings->AttemptAt(lookup->entry);
               attempt != nullptr && lookup->outcome == LookupOutcome::kHit) {
      first_outcomes[lookup->entry] = attempt->reason;
    }
  }
  for (const auto& [op, steps] : cached.plan.record.counted) {
    const CacheLookup lookup = op->choices.lookup.value_or(CacheLookup());
    const std::string& family = op->query.problem.schema->family();
    const LookupOutcome later =
        defers_ && lookup.can_be_measured() ? LookupOutcome::kPending : lookup.outcome;
    const auto first = first_outcomes.extract(lookup.entry);
    cached.later_lookups[family][later] += steps;
    cached.first_lookups[family][later] += steps - 1;
    ++cached.first_lookups[family][first.empty() ? later : first.mapped()];
  }
}

std::shared_ptr<const JoinedKernels::Choice> Planner::ChooseJoined(const PlanOptions& options,
                                                                   Worker& worker, const Plan& plan,
                                                                   const JoinableStep& step,
                                                                   int64_t rows) {
  const Cancellation never;
  TimingLookup timings(tuning_state_);
  std::shared_ptr<const JoinedKernels::Choice> choice;
  const auto choose = [&](CompileContext& context) {
    if (options.tuned) context.timings = &timings;
    context.hurried = true;
    choice = plan.graph->joined_kernels->Choose(plan, step, rows, context);
    return absl::OkStatus();
  };
  WithCompileContext(options, worker, never, choose).IgnoreError();
  return choice;
}

bool Planner::IsCurrent(const CachedPlan& cached) const {
  if (cached.recipe.rules_generation != rules_.generation()) return false;
  // Background tuning will replace a provisional plan, so new measurements do not invalidate it. A
  // new failure may, because the plan could be running the tactic that failed.
  if (defers_ && cached.provisional() && cached.failures == tuning_state_.failures) return true;
  const uint64_t generation = tuning_state_.cache.generation();
  if (generation == cached.cache_generation) return true;
  if (tuning_state_.cache.ChangedSince(cached.cache_generation, cached.entries)) return false;
  cached.cache_generation = generation;
  return true;
}

}  // namespace opserve
