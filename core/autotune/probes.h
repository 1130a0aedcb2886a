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

// Both are empty for a problem that has no floats to compute on.
struct Probes {
  // NaN, infinities and a far tail. What these give does not depend on the order of a sum.
  std::vector<Probe> extremes;
  // Large numbers, in the places where `extremes` has NaN. What depends on them may differ from one
  // right kernel to the next.
  std::vector<Probe> outliers;
};

Probes ProbesFor(const Problem& problem);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_PROBES_H_
