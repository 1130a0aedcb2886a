#include "core/autotune/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/base/numbers.h"

namespace opserve {
namespace {

constexpr size_t kMismatchesKept = 10;

// Reads float32 inline, because every element of every tactic's output passes through here.
double Load(const Tensor& tensor, int64_t position) {
  return tensor.type().dtype == DType::kFloat32 ? tensor.as<float>()[position]
                                                : tensor.FloatAt(position);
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

// Whether actual[at] is within the tolerance of expected[i]. Raises `largest_error` to its error.
bool Agrees(const Tensor& actual, int64_t at, const Tensor& expected, int64_t i,
            const Tolerance& tolerance, double& largest_error) {
  const double got = Load(actual, at);
  const double want = Load(expected, i);
  if (got == want) {
    if (tolerance.relative > 0) return true;
    // The bits also tell apart the signs of zero, and integers that are too large for a double.
    const size_t size = SizeOf(actual.type().dtype);
    return std::memcmp(actual.data() + at * size, expected.data() + i * size, size) == 0;
  }
  if (std::isnan(got) && (std::isnan(want) || (tolerance.nan_for_infinity && std::isinf(want)))) {
    return true;
  }
  const Tensor& filter = tolerance.only_where_equal;
  if (filter && (Load(filter, i) != want || want == 0)) return true;
  const double error = std::abs(got - want) / (std::abs(want) + tolerance.typical);
  if (std::isfinite(error)) largest_error = std::max(largest_error, error);
  return tolerance.relative > 0 && error <= tolerance.relative;
}

}  // namespace

double ToleranceOf(DType dtype, MathMode math) {
  if (!IsFloat(dtype)) return 0;
  if (dtype == DType::kFloat64) return 1e-10;
  if (dtype == DType::kBFloat16) return 4e-2;
  return dtype == DType::kFloat16 || math.tf32 ? 5e-3 : 5e-5;  // TF32 has the digits of float16.
}

double TypicalSize(const Tensor& tensor) {
  const int64_t count = tensor.type().elements();
  double largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const double x = Load(tensor, i); std::isfinite(x))
      largest = std::max(largest, std::abs(x));
  }
  if (largest == 0) return 0;
  // The elements are scaled first, since the square of a float64 may overflow.
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const double x = Load(tensor, i) / largest; std::isfinite(x)) squares += x * x;
  }
  return largest * std::sqrt(squares / static_cast<double>(count));
}

void CompareOutput(size_t output, const Tensor& actual, const Tensor& expected,
                   const Tolerance& tolerance, Comparison& comparison) {
  const TensorType& type = actual.type();
  comparison.bound = std::max(comparison.bound, tolerance.relative);
  comparison.elements += type.elements();
  const bool plain = type.layout == Layout::kPlain;
  if (type.elements() == 0 || (plain && actual.bytes() == expected.bytes())) return;
  const int64_t lanes = plain ? 1 : Lanes(type.layout, type.shape[1]);
  const int64_t pixels = plain ? type.elements() : type.shape[2] * type.shape[3];
  const int64_t planes = type.elements() / pixels;
  // Taking a few pixels of every plane at a time keeps both layouts in the cache.
  constexpr int64_t kBlock = 64;
  for (int64_t first = 0; first < pixels; first += kBlock) {
    const int64_t end = std::min(first + kBlock, pixels);
    for (int64_t plane = 0; plane < planes; ++plane) {
      int64_t at = (plane / lanes * pixels + first) * lanes + plane % lanes;
      for (int64_t i = plane * pixels + first; i < plane * pixels + end; ++i, at += lanes) {
        if (Agrees(actual, at, expected, i, tolerance, comparison.error)) continue;
        ++comparison.mismatch_count;
        if (comparison.mismatches.size() == kMismatchesKept) continue;
        comparison.mismatches.push_back(
            {output, i, IndexOf(i, type.shape), ElementText(actual, at), ElementText(expected, i)});
      }
    }
  }
}

std::string FindMismatch(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  Comparison comparison;
  CompareOutput(0, actual, expected, tolerance, comparison);
  if (comparison.mismatches.empty()) return "";
  const int64_t i = comparison.mismatches.front().position;
  const double got = actual.FloatAt(PositionIn(actual.type().layout, actual.type().shape, i));
  return absl::StrCat("element ", i, " is ", got, " instead of ", expected.FloatAt(i));
}

int64_t PositionIn(Layout layout, const Shape& shape, int64_t position) {
  if (layout == Layout::kPlain) return position;
  const int64_t pixels = shape[2] * shape[3];
  const int64_t lanes = Lanes(layout, shape[1]);
  const int64_t plane = position / pixels;
  return (plane / lanes * pixels + position % pixels) * lanes + plane % lanes;
}

}  // namespace opserve
