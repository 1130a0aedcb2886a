#include "core/compiler/ranking.h"

#include <algorithm>

#include "core/compiler/candidates.h"
#include "core/autotune/selector.h"

namespace opserve {
namespace {

// An op that is worth tuning does more than move its bytes.
constexpr double kTunableWeight = 4;

RunnerUp RunnerUpTo(const Measurement& winner, const std::vector<TimedCandidate>& timed) {
  RunnerUp best;
  for (const auto& [candidate, other] : timed) {
    if (!other.usable() || other.tactic == winner.tactic || winner.seconds <= 0) continue;
    const double ratio = other.seconds / winner.seconds;
    if (best.tactic.empty() || ratio < best.ratio) best = {other.tactic, ratio};
  }
  return best;
}

}  // namespace

std::vector<Choices::Option> RankByTime(const std::vector<TimedCandidate>& timed) {
  std::vector<Choices::Option> options;
  for (const TimedCandidate& leader : timed) {
    const auto rival = [&](const TimedCandidate& other) {
      return SameLayouts(*other.candidate, *leader.candidate);
    };
    if (&*std::ranges::find_if(timed, rival) != &leader) continue;
    std::vector<const Candidate*> group;
    std::vector<Measurement> timings;
    for (const TimedCandidate& other : timed) {
      if (!rival(other) || !other.measurement.usable()) continue;
      group.push_back(other.candidate);
      timings.push_back(other.measurement);
    }
    if (const std::optional<size_t> winner = PickTactic(timings)) {
      const Measurement& won = timings[*winner];
      options.push_back({*group[*winner], won.seconds, RunnerUpTo(won, timed),
                         timings.front().seconds - won.seconds});
    }
  }
  return options;
}

std::vector<Choices::Option> RankByDefault(const Problem& problem,
                                           const std::vector<const Candidate*>& candidates,
                                           const DeviceInfo& device) {
  size_t bytes = 0;
  for (const Operand& input : problem.inputs) bytes += input.type.bytes();
  for (const TensorType& output : problem.outputs) bytes += output.bytes();
  const double seconds = static_cast<double>(bytes) / device.bytes_per_second *
                         (problem.schema->tunable() ? kTunableWeight : 1);
  std::vector<Choices::Option> options;
  for (const Candidate* const candidate : candidates) {
    const auto same = [&](const Choices::Option& option) {
      return SameLayouts(option.candidate, *candidate);
    };
    if (candidate->backend != candidates.front()->backend || std::ranges::any_of(options, same)) {
      continue;
    }
    options.push_back({*candidate, seconds * candidate->tactic.handicap});
  }
  return options;
}

}  // namespace opserve
