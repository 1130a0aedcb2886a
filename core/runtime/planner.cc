#include "core/runtime/planner.h"

#include <algorithm>
#include <memory>
#include <utility>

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
                                             Tuner::Options options, bool exact) {
  const bool for_request = options.blocking;
  TimingLookup timings(tuning_state_);
  Tuner tuner(timings, std::move(options));
  PlanPtr plan;
  const auto tune = [&](CompileContext& context) -> absl::Status {
    context.timings = &timings;
    ABSL_RETURN_IF_ERROR(Autotune(recipe.graph, recipe.sizes,
                                  {context, tuner, *planning.slicer, planning.progress, exact}));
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
  for (const CacheLookup* const lookup : lookups) {
    cached.entries.push_back(lookup->entry);
    std::ranges::copy(lookup->sources, std::back_inserter(cached.entries));
    cached.incomplete |= lookup->can_be_measured();
    cached.partial |= lookup->partial;
    cached.short_of_memory |= lookup->outcome == LookupOutcome::kUnmeasured;
    cached.unverified |= lookup->can_be_measured() || lookup->by_range;
    if (defers_ && lookup->can_be_measured()) {
      Backlog::Added added = tuning_state_.backlog.Add(lookup->range);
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
