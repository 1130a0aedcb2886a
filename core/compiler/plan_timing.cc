#include "core/compiler/plan_timing.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/autotune/selector.h"
#include "core/autotune/test_data.h"
#include "core/compiler/plan_builder.h"
#include "core/compiler/selection.h"
#include "core/kernel/interruption.h"

namespace opserve {
namespace {

constexpr size_t kMinRounds = 5;
constexpr size_t kMaxRounds = 15;
constexpr int kMaxLostRounds = 4;
constexpr double kBudgetSeconds = 1;
// A plan that takes longer reads more than the caches hold, whatever ran before it.
constexpr double kMaxCachedSeconds = 0.05;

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

double Median(Floats samples) {
  Measurement summary;
  Summarize(std::move(samples), summary);
  return summary.seconds;
}

// Returns fewer times than there are plans if a run was disturbed.
absl::StatusOr<Floats> TimeRound(std::span<const Plan* const> plans, std::span<const Tensor> feeds,
                                 bool is_first, PlanTimer& timer) {
  Floats round;
  for (const Plan* const plan : plans) {
    ABSL_RETURN_IF_ERROR(Interruption::Check());
    ABSL_ASSIGN_OR_RETURN(std::optional<double> seconds, timer.TimePlan(*plan, feeds));
    // That run has brought the weights into the caches, where steady traffic would keep them.
    if (seconds && (is_first || plan->record.seconds < kMaxCachedSeconds)) {
      ABSL_ASSIGN_OR_RETURN(seconds, timer.TimePlan(*plan, feeds));
    }
    if (!seconds) break;
    round.push_back(*seconds);
  }
  return round;
}

}  // namespace

absl::StatusOr<std::vector<Floats>> TimeInTurns(const BoundGraph& graph,
                                                std::span<const Plan* const> plans,
                                                HostAllocator& allocator, PlanTimer& timer) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> feeds, MakeFeeds(graph, allocator));
  std::vector<Floats> samples(plans.size());
  const double end = timer.busy_seconds() + kBudgetSeconds;
  const size_t most = plans.size() == 1 ? kMinRounds : kMaxRounds;
  for (int lost = 0; lost < kMaxLostRounds;) {
    const size_t rounds = samples.front().size();
    if (rounds == most || (rounds >= kMinRounds && timer.busy_seconds() > end)) break;
    const absl::StatusOr<Floats> round = TimeRound(plans, feeds, rounds == 0, timer);
    if (absl::IsInvalidArgument(round.status()) || absl::IsOutOfRange(round.status())) {
      return std::vector(plans.size(), Floats{0});
    }
    ABSL_RETURN_IF_ERROR(round.status());
    if (round->size() < plans.size()) {
      ++lost;
      continue;
    }
    for (size_t i = 0; i < plans.size(); ++i) samples[i].push_back((*round)[i]);
  }
  return samples.front().size() < kMinRounds ? std::vector<Floats>(plans.size()) : samples;
}

bool LosesTo(const Floats& samples, const Floats& baseline) {
  constexpr double kMinLoss = 1.03;
  Floats ratios;
  for (size_t i = 0; i < samples.size(); ++i) ratios.push_back(samples[i] / baseline[i]);
  const size_t wins = std::ranges::count_if(ratios, [](double ratio) { return ratio <= 1; });
  return ratios.size() >= kMinRounds && wins * 6 < ratios.size() && Median(ratios) > kMinLoss;
}

absl::StatusOr<std::optional<PlanCheck>> CheckAgainstUntuned(const Plan& plan, const Sizes& sizes,
                                                             const CompileContext& context,
                                                             PlanTimer& timer) {
  // The untuned plan could run the tactic that has failed.
  if (std::ranges::any_of(plan.ops, [](const auto& op) { return op->choices.any_failed; })) {
    return std::nullopt;
  }
  const CompileContext untuned = WithoutTimings(context);
  ABSL_ASSIGN_OR_RETURN(Selection selection, Select(*plan.graph, sizes, untuned));
  ABSL_ASSIGN_OR_RETURN(const Plan baseline,
                        BuildPlan(plan.graph, selection.graph, selection.assignment, untuned));
  if (baseline.record.checksum == plan.record.checksum) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Floats> samples,
                        TimeInTurns(selection.graph, std::array{&plan, &baseline},
                                    context.platform.allocator(), timer));
  if (samples[0].size() < kMinRounds) return std::nullopt;
  return PlanCheck{Median(samples[0]), Median(samples[1]), LosesTo(samples[0], samples[1])};
}

}  // namespace opserve
