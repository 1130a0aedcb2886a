#ifndef OPSERVE_CORE_AUTOTUNE_TEST_DATA_H_
#define OPSERVE_CORE_AUTOTUNE_TEST_DATA_H_

#include <cstdint>
#include <string>

#include "core/graph/math_mode.h"
#include "core/tensor/tensor.h"

// Inputs for checking a kernel, and the judgement of its outputs.

namespace opserve {

// Fills with a repeatable sequence of small values: eighths in [-1, 1] for floats, so that long
// sums of products are exact in any order.
void FillWithTestData(const Tensor& tensor, uint64_t seed);

// The relative error that rounding excuses.
double ToleranceOf(DType dtype, MathMode math);

// The root mean square, with 0 for an element that is not finite.
double TypicalSize(const Tensor& tensor);

struct Tolerance {
  double relative;
  double typical;  // An element near zero may carry the rounding error of one of this size.
  bool nan_for_infinity = false;
  // If set, an element counts only where this plain tensor has the expected value, and it is not 0.
  Tensor only_where_equal;
};

// Describes an element that is too far from the expected one. Empty if there is none. `actual` may
// have any layout, and `expected` is plain.
std::string FindMismatch(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TEST_DATA_H_
