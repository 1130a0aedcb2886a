#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_INPUTS_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_INPUTS_H_

#include <cstdint>
#include <vector>

#include "core/base/status.h"
#include "core/graph/problem.h"

namespace opserve::bench {

// A problem whose constants hold data, and the data of all its inputs, in the plain layout.
struct FilledProblem {
  Problem problem;
  std::vector<Tensor> inputs;
};

// Fills the inputs with values that the op accepts. They depend only on the problem's text and on
// `seed`, so a case can be repeated anywhere.
absl::StatusOr<FilledProblem> Fill(const Problem& problem, uint64_t seed, HostAllocator& allocator);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_INPUTS_H_
