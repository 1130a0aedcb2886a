#ifndef OPSERVE_CORE_COMPILER_RANKING_H_
#define OPSERVE_CORE_COMPILER_RANKING_H_

#include <vector>

#include "core/compiler/kernel_chooser.h"

// From candidates, and what is known of their times, to one option for each choice of layouts.

namespace opserve {

struct TimedCandidate {
  const Candidate* candidate;
  Measurement measurement;
};

// The winners by PickTactic. None if no candidate is usable.
std::vector<Choices::Option> RankByTime(const std::vector<TimedCandidate>& timed);

// The defaults of the first candidate's backend, with times guessed from the problem's size.
std::vector<Choices::Option> RankByDefault(const Problem& problem,
                                           const std::vector<const Candidate*>& candidates,
                                           const DeviceInfo& device);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_RANKING_H_
