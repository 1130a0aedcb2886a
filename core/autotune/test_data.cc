#include "core/autotune/test_data.h"

#include <algorithm>
#include <cmath>

namespace opserve {
namespace {

// Reads float32 without a call, since every element of every tactic's output passes here.
class Elements {
 public:
  explicit Elements(const Tensor& tensor) : dtype_(tensor.type().dtype), data_(tensor.data()) {}

  double operator[](int64_t index) const {
    return dtype_ == DType::kFloat32 ? static_cast<const float*>(data_)[index]
                                     : LoadFloat(dtype_, data_, index);
  }

 private:
  DType dtype_;
  const void* data_;
};

bool Agrees(double got, double want, const Tolerance& tolerance) {
  if (std::isfinite(want)) {
    return std::abs(got - want) <= tolerance.relative * (std::abs(want) + tolerance.typical);
  }
  return got == want || (std::isnan(got) && (std::isnan(want) || tolerance.nan_for_infinity));
}

}  // namespace

double ToleranceOf(DType dtype, MathMode math) {
  switch (dtype) {
    case DType::kFloat64:
      return 1e-10;
    case DType::kFloat32:
      return math.tf32 ? 5e-3 : 5e-5;  // TF32 has the digits of float16.
    case DType::kFloat16:
      return 5e-3;
    case DType::kBFloat16:
      return 4e-2;
    default:
      return 0;
  }
}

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

double TypicalSize(const Tensor& tensor) {
  const Elements elements(tensor);
  const int64_t count = tensor.type().elements();
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const double value = elements[i]; std::isfinite(value)) squares += value * value;
  }
  return std::sqrt(squares / static_cast<double>(count));
}

std::string FindMismatch(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const TensorType& type = actual.type();
  const bool plain = type.layout == Layout::kPlain;
  if (type.elements() == 0 || (plain && actual.bytes() == expected.bytes())) return "";
  const int64_t lanes = plain ? 1 : Lanes(type.layout, type.shape[1]);
  const int64_t pixels = plain ? type.elements() : type.shape[2] * type.shape[3];
  const int64_t planes = type.elements() / pixels;
  const Elements got(actual);
  const Elements want(expected);
  const Elements other(tolerance.only_where_equal);
  // A few pixels at a time, so that both orders stay in the cache.
  constexpr int64_t kBlock = 64;
  for (int64_t first = 0; first < pixels; first += kBlock) {
    const int64_t end = std::min(first + kBlock, pixels);
    for (int64_t plane = 0; plane < planes; ++plane) {
      int64_t at = (plane / lanes * pixels + first) * lanes + plane % lanes;
      for (int64_t i = plane * pixels + first; i < plane * pixels + end; ++i, at += lanes) {
        const double value = got[at];
        const double wanted = want[i];
        if (Agrees(value, wanted, tolerance)) continue;
        if (tolerance.only_where_equal && (other[i] != wanted || wanted == 0)) continue;
        return absl::StrCat("element ", i, " is ", value, " instead of ", wanted);
      }
    }
  }
  return "";
}

}  // namespace opserve
