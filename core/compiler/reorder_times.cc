#include "core/compiler/reorder_times.h"

#include <utility>

#include "core/ops/reorder.h"

namespace opserve {
namespace {

// Each round may find reorders that the one before had no use for.
constexpr int kMostRounds = 3;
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

absl::StatusOr<ReorderTimes::Known> ReorderTimes::Measure(const Problem& problem,
                                                          double estimate) const {
  const absl::StatusOr<Choices> choices = ChooseKernels(problem, context_);
  // Rules ban it. The plan says so if no other choice of layouts does without it.
  if (absl::IsFailedPrecondition(choices.status())) return Known{kBannedSeconds, LookupOutcome::kHit};
  ABSL_RETURN_IF_ERROR(choices.status());
  return Known{choices->estimated ? estimate : choices->options.front().seconds,
               choices->outcome.value_or(LookupOutcome::kHit)};
}

double ReorderTimes::Seconds(const Reorder& reorder) const {
  const auto found = seconds_.find(reorder);
  return found == seconds_.end() ? Estimate(reorder) : found->second;
}

absl::StatusOr<LayoutChoice> ReorderTimes::Choose(
    std::span<const std::vector<LayoutOption>> options) {
  const auto seconds_of = [&](const Reorder& reorder) { return Seconds(reorder); };
  // Beside estimates of the kernels, a measured reorder would mean nothing.
  const bool measured = context_.tuner != nullptr && context_.tuner->settled();
  for (int round = 0;; ++round) {
    LayoutChoice choice = ChooseLayouts(graph_, options, seconds_of);
    if (!measured || round == kMostRounds) return choice;
    bool learned = false;
    for (const Reorder& reorder : choice.reorders) {
      if (seconds_.contains(reorder)) continue;
      const Problem problem = ProblemOf(reorder, graph_);
      const auto [known, is_new] = known_.try_emplace(ToString(problem));
      if (is_new) {
        ABSL_ASSIGN_OR_RETURN(known->second, Measure(problem, Estimate(reorder)));
      }
      seconds_[reorder] = known->second.seconds;
      learned = true;
    }
    if (!learned) return choice;
  }
}

absl::StatusOr<Choices> ReorderTimes::TakeKernels(const Problem& problem) {
  ABSL_ASSIGN_OR_RETURN(Choices choices, ChooseKernels(problem, context_));
  if (known_.empty() || choices.outcome != LookupOutcome::kHit) return choices;
  if (const auto known = known_.find(ToString(problem)); known != known_.end()) {
    choices.outcome = std::exchange(known->second.outcome, LookupOutcome::kHit);
  }
  return choices;
}

}  // namespace opserve
