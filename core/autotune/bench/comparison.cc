#include "core/autotune/bench/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/base/numbers.h"
#include "core/autotune/bench/op_traits.h"

namespace opserve::bench {
namespace {

constexpr size_t kMismatchesShown = 10;

double BoundOf(const Problem& problem, DType dtype) {
  if (!IsFloat(dtype) || IsExact(problem)) return 0;
  if (dtype == DType::kFloat64) return 1e-10;
  if (dtype == DType::kBFloat16) return 4e-2;
  // TF32 has the digits of float16.
  const bool rounds_factors = problem.math.tf32 && CountFlops(problem) > 0;
  return dtype == DType::kFloat16 || rounds_factors ? 5e-3 : 5e-5;
}

double RootMeanSquare(const Tensor& tensor) {
  const int64_t count = tensor.type().elements();
  double largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const double value = tensor.FloatAt(i); std::isfinite(value)) {
      largest = std::max(largest, std::abs(value));
    }
  }
  if (largest == 0) return 0;
  // Scaled, since the square of a float64 may overflow.
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const double value = tensor.FloatAt(i) / largest; std::isfinite(value)) {
      squares += value * value;
    }
  }
  return largest * std::sqrt(squares / static_cast<double>(count));
}

Shape IndexOf(int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

std::string ElementText(const Tensor& tensor, int64_t position) {
  return IsFloat(tensor.type().dtype) ? FormatNumber(tensor.FloatAt(position))
                                      : absl::StrCat(tensor.IntAt(position));
}

void CompareOutput(size_t output, const Tensor& actual, const Tensor& expected, double bound,
                   Comparison& comparison) {
  if (actual.bytes() == expected.bytes()) return;
  const TensorType& type = expected.type();
  const size_t size = SizeOf(type.dtype);
  const double typical = RootMeanSquare(expected);
  for (int64_t i = 0, count = type.elements(); i < count; ++i) {
    if (std::memcmp(actual.data() + i * size, expected.data() + i * size, size) == 0) continue;
    const double got = actual.FloatAt(i);
    const double want = expected.FloatAt(i);
    if (std::isnan(got) && std::isnan(want)) continue;
    const double error = got == want ? 0 : std::abs(got - want) / (std::abs(want) + typical);
    if (std::isfinite(error)) comparison.error = std::max(comparison.error, error);
    if (bound > 0 && error <= bound) continue;
    ++comparison.mismatch_count;
    if (comparison.mismatches.size() == kMismatchesShown) continue;
    comparison.mismatches.push_back(
        {output, IndexOf(i, type.shape), ElementText(actual, i), ElementText(expected, i)});
  }
}

}  // namespace

Comparison Compare(const Problem& problem, std::span<const Tensor> actual,
                   std::span<const Tensor> expected) {
  Comparison comparison;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double bound = BoundOf(problem, expected[i].type().dtype);
    comparison.bound = std::max(comparison.bound, bound);
    comparison.elements += expected[i].type().elements();
    CompareOutput(i, actual[i], expected[i], bound, comparison);
  }
  return comparison;
}

bool CanExposeAFault(std::span<const Tensor> expected) {
  return std::ranges::any_of(expected, [](const Tensor& tensor) {
    for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
      if (std::abs(tensor.FloatAt(i)) > 0) return true;
    }
    return false;
  });
}

}  // namespace opserve::bench
