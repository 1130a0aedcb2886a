#include "core/compiler/reorder_times.h"

#include <utility>

#include "core/ops/reorder.h"

namespace opserve {
namespace {

// New measurements can change the choice, which may then need reorders that are not measured yet.
constexpr int kMaxRounds = 3;
constexpr double kBannedSeconds = 100;

}  // namespace

Problem ProblemOf(const Reorder& reorder, const TypedGraph& graph) {
  return ReorderProblem(graph.values[reorder.value].type.WithLayout(reorder.from), reorder.to);
}

double ReorderTimes::Estimate(const Reorder& reorder) const {
  constexpr double kStepSeconds = 2e-6;
  const auto bytes = static_cast<double>(graph_.values[reorder.value].type.bytes());
  return kStepSeconds + 2 * bytes / context_.site.device.info().bytes_per_second;
}

absl::StatusOr<ReorderTimes::Timing> ReorderTimes::Measure(const Problem& problem,
                                                           double estimate) const {
  const absl::StatusOr<KernelChoices> choices = ChooseKernels(problem, context_);
  // A banned reorder gets a prohibitive time. If no choice avoids it, building the plan fails.
  if (absl::IsFailedPrecondition(choices.status()))
    return Timing{kBannedSeconds, LookupOutcome::kHit};
  ABSL_RETURN_IF_ERROR(choices.status());
  return Timing{choices->estimated ? estimate : choices->options.front().seconds,
                choices->first_lookup.value_or(LookupOutcome::kHit)};
}

double ReorderTimes::Seconds(const Reorder& reorder) const {
  const auto found = seconds_.find(reorder);
  return found == seconds_.end() ? Estimate(reorder) : found->second;
}

absl::StatusOr<LayoutChoice> ReorderTimes::Choose(
    std::span<const std::vector<LayoutOption>> options) {
  const auto seconds_of = [&](const Reorder& reorder) { return Seconds(reorder); };
  // Measured reorders cannot be compared with estimated kernels, so wait until those are measured.
  const bool measured = context_.tuner != nullptr && context_.tuner->all_measured();
  for (int round = 0;; ++round) {
    LayoutChoice choice = ChooseLayouts(graph_, options, seconds_of);
    if (!measured || round == kMaxRounds) return choice;
    bool measured_more = false;
    for (const Reorder& reorder : choice.reorders) {
      if (seconds_.contains(reorder)) continue;
      const Problem problem = ProblemOf(reorder, graph_);
      const auto [timing, is_new] = by_problem_.try_emplace(ToString(problem));
      if (is_new) {
        ABSL_ASSIGN_OR_RETURN(timing->second, Measure(problem, Estimate(reorder)));
      }
      seconds_[reorder] = timing->second.seconds;
      measured_more = true;
    }
    if (!measured_more) return choice;
  }
}

absl::StatusOr<KernelChoices> ReorderTimes::ChooseForFinalPlan(const Problem& problem) {
  ABSL_ASSIGN_OR_RETURN(KernelChoices choices, ChooseKernels(problem, context_));
  if (by_problem_.empty() || choices.first_lookup != LookupOutcome::kHit) return choices;
  if (const auto timing = by_problem_.find(ToString(problem)); timing != by_problem_.end()) {
    choices.first_lookup = std::exchange(timing->second.first_lookup, LookupOutcome::kHit);
  }
  return choices;
}

}  // namespace opserve
