#ifndef OPSERVE_CORE_AUTOTUNE_COMPARISON_H_
#define OPSERVE_CORE_AUTOTUNE_COMPARISON_H_

#include <string>
#include <vector>

#include "core/graph/math_mode.h"
#include "core/tensor/tensor.h"

// The comparison of a kernel's outputs with the reference kernel's. The tuner and `opserve bench`
// both use it, each with its own tolerances.

namespace opserve {

// The relative error that rounding can explain. 0 for integers.
double ToleranceOf(DType dtype, MathMode math);

// The root mean square, with 0 for an element that is not finite.
double TypicalSize(const Tensor& tensor);

// An element's error is |actual - expected| / (|expected| + typical), because an element near zero
// may carry the rounding error of a typical one. NaN always agrees with NaN.
struct Tolerance {
  double relative;  // The largest error allowed. 0 asks for the same bits.
  double typical;
  bool nan_for_infinity = false;  // NaN is accepted where an infinity is expected.
  // If set, an element is compared only where this plain tensor has the expected value too, and
  // that value is not 0.
  Tensor only_where_equal;
};

// An element that is outside the tolerance.
struct Mismatch {
  size_t output;
  int64_t position;  // Row-major.
  Shape index;       // The same, by axis.
  std::string actual;
  std::string expected;
};

// The result of comparing one or more outputs.
struct Comparison {
  double bound = 0;  // The largest relative tolerance among the outputs.
  double error = 0;  // The largest finite error.
  int64_t elements = 0;
  int64_t mismatch_count = 0;
  std::vector<Mismatch> mismatches;  // The first ten.
};

// Adds one output to `comparison`. `actual` may have any layout, and `expected` is plain.
void CompareOutput(size_t output, const Tensor& actual, const Tensor& expected,
                   const Tolerance& tolerance, Comparison& comparison);

// Compares likewise, and describes one mismatch. Empty if there is none.
std::string FindMismatch(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

// Where `layout` stores the element at a row-major position.
int64_t PositionIn(Layout layout, const Shape& shape, int64_t position);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_COMPARISON_H_
