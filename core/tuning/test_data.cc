#include "core/tuning/test_data.h"

#include <cmath>

namespace opserve {
namespace {

double ToleranceOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      return 1e-10;
    case DType::kFloat32:
      return 5e-5;
    case DType::kFloat16:
      return 5e-3;
    case DType::kBFloat16:
      return 4e-2;
    default:
      return 0;
  }
}

}  // namespace

void FillWithTestData(const Tensor& tensor, uint64_t seed) {
  const DType dtype = tensor.type().dtype;
  uint64_t state = seed;
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    // Knuth's linear congruential generator, whose high bits are the good ones.
    state = state * 6364136223846793005U + 1442695040888963407U;
    const auto value = static_cast<double>((state >> 40) % 17);
    StoreFloat(dtype, tensor.data(), i, IsFloat(dtype) ? (value - 8) / 8 : value);
  }
}

std::string FindMismatch(const Tensor& actual, const Tensor& expected) {
  if (actual.bytes() == expected.bytes()) return "";
  const int64_t count = expected.type().elements();
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = expected.FloatAt(i);
    if (std::isfinite(value)) squares += value * value;
  }
  // An element near zero may carry the rounding error of a typical one.
  const double typical = std::sqrt(squares / static_cast<double>(count));
  const double tolerance = ToleranceOf(expected.type().dtype);
  for (int64_t i = 0; i < count; ++i) {
    const double got = actual.FloatAt(i);
    const double want = expected.FloatAt(i);
    const bool agrees = std::isfinite(want)
                            ? std::abs(got - want) <= tolerance * (std::abs(want) + typical)
                            : got == want || (std::isnan(got) && std::isnan(want));
    if (!agrees) return absl::StrCat("element ", i, " is ", got, " instead of ", want);
  }
  return "";
}

}  // namespace opserve
