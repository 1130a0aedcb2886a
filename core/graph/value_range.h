#ifndef OPSERVE_CORE_GRAPH_VALUE_RANGE_H_
#define OPSERVE_CORE_GRAPH_VALUE_RANGE_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace opserve {

// The values that test data for one input may take. Each element is an integer drawn uniformly from
// [low, high], which a floating-point tensor multiplies by `step`.
struct ValueRange {
  int64_t low = 0;
  int64_t high = 0;
  double step = 1;
  bool nonzero = false;   // A drawn 0 becomes 1.
  bool any_bits = false;  // Overrides the rest: any finite value of the dtype.

  // Integers in [0, size), or only 0 if `size` is 0.
  static ValueRange Below(int64_t size) { return {0, std::max<int64_t>(size - 1, 0)}; }

  // Floats in [-limit, limit] with `bits` binary digits. The default is all those of float32.
  static ValueRange Symmetric(double limit, int bits = 23) {
    return {-(int64_t{1} << bits), int64_t{1} << bits, std::ldexp(limit, -bits)};
  }

  // Weights like those of a trained model: a sum of `terms` products comes to a few units, and so
  // saturates no activation.
  static ValueRange Weights(double terms) {
    return Symmetric(std::exp2(std::round(2 - std::log2(terms) / 2)));
  }

  bool operator==(const ValueRange&) const = default;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_VALUE_RANGE_H_
