#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_COMPARISON_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_COMPARISON_H_

#include <span>
#include <string>
#include <vector>

#include "core/graph/problem.h"

namespace opserve::bench {

struct Mismatch {
  size_t output;
  Shape index;
  std::string actual;
  std::string expected;
};

// An element's error is |actual - expected| / (|expected| + rms), where rms is that of the whole
// expected output: an element near zero may carry the rounding of a typical one.
struct Comparison {
  double bound = 0;  // On the error. 0 asks for the same bits.
  double error = 0;  // The largest among finite elements.
  int64_t elements = 0;
  int64_t mismatch_count = 0;
  std::vector<Mismatch> mismatches;  // The first ten.
};

// Both are the problem's outputs, in the plain layout.
Comparison Compare(const Problem& problem, std::span<const Tensor> actual,
                   std::span<const Tensor> expected);

// False if they hold only zeros and NaN, which a broken kernel may well give too.
bool CanExposeAFault(std::span<const Tensor> expected);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_COMPARISON_H_
