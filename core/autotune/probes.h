#ifndef OPSERVE_CORE_AUTOTUNE_PROBES_H_
#define OPSERVE_CORE_AUTOTUNE_PROBES_H_

#include <cstdint>
#include <vector>

#include "core/graph/problem.h"

namespace opserve {

// A value that takes the place of one element of the test data.
struct Probe {
  size_t input;
  int64_t index;  // In the plain layout.
  double value;
};

// The special values with which the tuner checks a problem. Both lists are empty for a problem that
// does not compute on floats.
struct Probes {
  // NaN, infinities and a huge negative number. Their results do not depend on the order of a sum.
  std::vector<Probe> extremes;
  // Large numbers, at the positions where `extremes` has NaN. Outputs that depend on them may
  // differ between correct kernels, so only the other outputs are checked.
  std::vector<Probe> outliers;
};

Probes ProbesFor(const Problem& problem);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_PROBES_H_
