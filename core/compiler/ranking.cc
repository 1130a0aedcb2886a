#include "core/compiler/ranking.h"

#include <algorithm>

#include "core/autotune/selector.h"
#include "core/compiler/candidate_set.h"

namespace opserve {
namespace {

// A tunable op also computes, so its estimate is this multiple of the time to move its bytes.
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

std::vector<KernelOption> RankByTime(const std::vector<TimedCandidate>& timed) {
  std::vector<KernelOption> options;
  for (const TimedCandidate& first : timed) {
    const auto same_layouts = [&](const TimedCandidate& other) {
      return SameLayouts(*other.candidate, *first.candidate);
    };
    if (&*std::ranges::find_if(timed, same_layouts) != &first) continue;
    std::vector<const Candidate*> group;
    std::vector<Measurement> timings;
    for (const TimedCandidate& other : timed) {
      if (!same_layouts(other) || !other.measurement.usable()) continue;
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

std::vector<KernelOption> RankByDefault(const Problem& problem,
                                        const std::vector<const Candidate*>& candidates,
                                        const DeviceInfo& device) {
  size_t bytes = 0;
  for (const Operand& input : problem.inputs) bytes += input.type.bytes();
  for (const TensorType& output : problem.outputs) bytes += output.bytes();
  const double seconds = static_cast<double>(bytes) / device.bytes_per_second *
                         (problem.schema->tunable() ? kTunableWeight : 1);
  std::vector<KernelOption> options;
  for (const Candidate* const candidate : candidates) {
    const auto same = [&](const KernelOption& option) {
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
