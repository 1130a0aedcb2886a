#ifndef OPSERVE_CORE_COMPILER_RANKING_H_
#define OPSERVE_CORE_COMPILER_RANKING_H_

#include <vector>

#include "core/compiler/kernel_chooser.h"

// Reduces a problem's candidates to the best one for each combination of layouts.

namespace opserve {

struct TimedCandidate {
  const Candidate* candidate;
  Measurement measurement;
};

// Groups the candidates by their layouts, and applies PickTactic to each group. The result is empty
// if no candidate is usable.
std::vector<KernelOption> RankByTime(const std::vector<TimedCandidate>& timed);

// Takes the default tactics of the first candidate's backend, and estimates their times from the
// problem's size.
std::vector<KernelOption> RankByDefault(const Problem& problem,
                                        const std::vector<const Candidate*>& candidates,
                                        const DeviceInfo& device);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_RANKING_H_
