#include "core/compiler/autotune.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/autotune/profiler.h"
#include "core/autotune/selector.h"
#include "core/compiler/candidate_set.h"
#include "core/compiler/compiled_graph.h"
#include "core/compiler/plan_builder.h"
#include "core/compiler/selection.h"

namespace opserve {
namespace {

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
    if (!lookup) return false;
    const bool again = context_.retime && lookup->untimed;
    if (!(again || lookup->can_be_measured() || (context_.exact && lookup->by_range)) ||
        !tried_.insert(lookup->entry).second) {
      return false;
    }
    if (again) {
      context_.binding.timings->state().cache.Remove(
          std::span(lookup->by_range ? lookup->sources.data() : &lookup->entry, 1));
    }
    return true;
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
      std::vector<const Plan*> timed;
      for (const Plan& plan : built) timed.push_back(&plan);
      ABSL_ASSIGN_OR_RETURN(
          const std::vector<Floats> samples,
          TimeInTurns(graph, timed, untuned.platform.allocator(), context_.timer));
      std::vector<Measurement> measurements;
      for (size_t i = 0; i < missing.size(); ++i) {
        const CandidateKey& key = plans.keys[missing[i]];
        measurements.push_back({key.id, key.version, kUntimed});
        if (!samples[i].empty()) Summarize(samples[i], measurements.back());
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
