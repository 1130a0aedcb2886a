#include "core/compiler/autotune.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/autotune/profiler.h"
#include "core/autotune/selector.h"
#include "core/autotune/test_data.h"
#include "core/compiler/candidate_set.h"
#include "core/compiler/compiled_graph.h"
#include "core/compiler/plan_builder.h"
#include "core/compiler/selection.h"

namespace opserve {
namespace {

// For timing whole plans.
constexpr int kMinRounds = 5;
constexpr int kMaxRounds = 15;
constexpr double kBudgetSeconds = 1;

absl::StatusOr<std::vector<Tensor>> MakeFeeds(const BoundGraph& graph, HostAllocator& allocator) {
  std::vector<Tensor> feeds;
  for (const ValueId input : graph.inputs) {
    ABSL_ASSIGN_OR_RETURN(const Tensor feed,
                          Tensor::Allocate(*graph.values[input].type, allocator, "tuning"));
    if (IsFloat(feed.type().dtype)) {
      FillWithTestData(feed, feeds.size());
    } else {
      std::fill_n(feed.data(), feed.type().bytes(), std::byte{0});  // The safest index.
    }
    feeds.push_back(feed);
  }
  return feeds;
}

absl::StatusOr<std::vector<Measurement>> TimePlans(const BoundGraph& graph,
                                                   std::span<const Plan> plans,
                                                   const AutotuneContext& context) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> feeds,
                        MakeFeeds(graph, context.binding.platform.allocator()));
  std::vector<Measurement> measurements(plans.size());
  std::vector<Floats> samples(plans.size());
  const double end = context.timer.busy_seconds() + kBudgetSeconds;
  for (int round = 0; round < kMaxRounds; ++round) {
    if (round >= kMinRounds && context.timer.busy_seconds() > end) break;
    // Each plan runs twice, and only the second run counts. The first brings its weights into the
    // caches, where steady traffic would keep them.
    for (size_t run = 0; run < 2 * plans.size(); ++run) {
      const size_t i = run / 2;
      const absl::StatusOr<double> seconds = context.timer.TimePlan(plans[i], feeds);
      // A graph that rejects synthetic inputs does so with every plan, so report a tie.
      if (absl::IsInvalidArgument(seconds.status()) || absl::IsOutOfRange(seconds.status())) {
        return measurements;
      }
      ABSL_RETURN_IF_ERROR(seconds.status());
      if (run % 2 == 1) samples[i].push_back(*seconds);
    }
  }
  for (size_t i = 0; i < plans.size(); ++i) Summarize(std::move(samples[i]), measurements[i]);
  return measurements;
}

class Autotuner {
 public:
  Autotuner(const std::shared_ptr<const CompiledGraph>& compiled, const AutotuneContext& context)
      : compiled_(compiled), context_(context), steps_(compiled->ops.size()) {
    for (const CompiledGraph::Node& node : compiled->nodes) {
      if (!compiled->ops[node.op].problem.schema->tunable()) continue;
      ++steps_[node.op];
      ++context.progress.total;
    }
  }

  // Returns whether there was anything new to work on. Reorders wait until the kernels are
  // measured, and whole plans until the reorders are, since each stage's times decide what the next
  // one needs.
  absl::StatusOr<bool> MeasureNextStage(Selection& selection) {
    for (const bool reorders : {false, true}) {
      const size_t tried = tried_.size();
      for (size_t i = 0; i < selection.graph.ops.size(); ++i) {
        const BoundOp& op = *selection.graph.ops[i];
        if (op.query.problem.fixed_layouts != reorders) continue;
        if (IsNew(op.choices.lookup)) {
          ABSL_RETURN_IF_ERROR(Measure(op.query));
        }
        if (i < steps_.size()) context_.progress.done += std::exchange(steps_[i], 0);
      }
      if (tried_.size() > tried) return true;
      // Another replica is measuring some kernels, so it is too early to tell which reorders count.
      if (leased_) return false;
    }
    std::optional<PlanAlternatives>& alternatives = selection.alternatives;
    if (!alternatives || !IsNew(alternatives->lookup)) return false;
    ABSL_RETURN_IF_ERROR(Measure(*alternatives, selection.graph));
    return true;
  }

 private:
  bool IsNew(const std::optional<CacheLookup>& lookup) {
    return lookup && (lookup->can_be_measured() || (context_.exact && lookup->by_range)) &&
           tried_.insert(lookup->entry).second;
  }

  // Failures can bring other candidates into play, which are then measured too.
  absl::Status Measure(KernelQuery query) {
    if (context_.exact) query.free.clear();
    const CompileContext& binding = context_.binding;
    for (Tuner::Outcome outcome = Tuner::Outcome::kComplete;
         outcome == Tuner::Outcome::kComplete;) {
      const Contenders contenders = FindContenders(query, binding);
      if (contenders.candidates.empty()) break;
      const ExecutionSite site = binding.SiteOf(contenders.on_host);
      const auto measure = [&](std::span<const size_t> missing) {
        std::vector<Candidate> unmeasured;
        for (const size_t index : missing) unmeasured.push_back(contenders.candidates[index]);
        return Profile(
            query.problem, unmeasured,
            {binding.platform, site, binding.host, binding.cancellation, &context_.timer});
      };
      TuningTask task{query.text, query.problem.schema->family(),
                      {},         BytesToMeasure(query.problem, contenders.candidates.size()),
                      measure,    contenders.lookup.outcome};
      for (const Candidate& candidate : contenders.candidates) {
        task.candidates.push_back(KeyOf(candidate));
      }
      ABSL_ASSIGN_OR_RETURN(outcome, Complete(site.device, task, contenders.lookup));
    }
    return absl::OkStatus();
  }

  absl::Status Measure(const PlanAlternatives& plans, BoundGraph& graph) {
    const auto measure =
        [&](std::span<const size_t> missing) -> absl::StatusOr<std::vector<Measurement>> {
      // The alternatives' reorders may not be measured, so they all take their default tactics.
      const CompileContext untuned = WithoutTimings(context_.binding);
      std::vector<Plan> built;
      for (const size_t index : missing) {
        ABSL_ASSIGN_OR_RETURN(built.emplace_back(),
                              BuildPlan(compiled_, graph, plans.assignments[index], untuned));
      }
      ABSL_ASSIGN_OR_RETURN(std::vector<Measurement> measurements,
                            TimePlans(graph, built, context_));
      for (size_t i = 0; i < missing.size(); ++i) {
        measurements[i].tactic = plans.keys[missing[i]].id;
        measurements[i].version = plans.keys[missing[i]].version;
      }
      return measurements;
    };
    const TuningTask task{plans.text, "plan",
                          plans.keys, plans.lookup.bytes_to_measure,
                          measure,    plans.lookup.outcome};
    return Complete(context_.binding.site.device, task, plans.lookup).status();
  }

  absl::StatusOr<Tuner::Outcome> Complete(const Device& device, const TuningTask& task,
                                          const CacheLookup& lookup) {
    ABSL_ASSIGN_OR_RETURN(const Tuner::Outcome outcome, context_.tuner.Complete(device, task));
    leased_ |= outcome == Tuner::Outcome::kLeased;
    if (outcome == Tuner::Outcome::kComplete) {
      context_.binding.timings->state().backlog.Remove(lookup.range);
    }
    return outcome;
  }

  const std::shared_ptr<const CompiledGraph>& compiled_;
  const AutotuneContext& context_;
  std::vector<int> steps_;  // For each op, the steps that have yet to count as done.
  absl::flat_hash_set<EntryId> tried_;
  bool leased_ = false;
};

}  // namespace

absl::Status Autotune(const std::shared_ptr<const CompiledGraph>& compiled, const Sizes& sizes,
                      const AutotuneContext& context) {
  Autotuner autotuner(compiled, context);
  for (bool measured = true; measured;) {
    ABSL_ASSIGN_OR_RETURN(Selection selection, Select(*compiled, sizes, context.binding));
    ABSL_ASSIGN_OR_RETURN(measured, autotuner.MeasureNextStage(selection));
  }
  return absl::OkStatus();
}

}  // namespace opserve
