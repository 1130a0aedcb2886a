// Pieces of loops over floats. Highway compiles this once for each target, so the guard toggles.

#if defined(OPSERVE_CORE_BACKENDS_CPU_SIMD_FLOAT_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CORE_BACKENDS_CPU_SIMD_FLOAT_VECTORS_INL_H_
#undef OPSERVE_CORE_BACKENDS_CPU_SIMD_FLOAT_VECTORS_INL_H_
#else
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_FLOAT_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using FloatVec = hn::Vec<FloatTag>;

inline constexpr int64_t kFloatLanes = hn::MaxLanes(FloatTag());

HWY_INLINE FloatVec All(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE FloatVec Get(const float* from) { return hn::LoadU(FloatTag(), from); }
HWY_INLINE void Put(FloatVec value, float* to) { hn::StoreU(value, FloatTag(), to); }

// These keep NaN, unlike the instructions for max and min.
HWY_INLINE FloatVec Larger(FloatVec x, FloatVec y) {
  return hn::IfThenElse(hn::Or(hn::Lt(x, y), hn::IsNaN(y)), y, x);
}
HWY_INLINE FloatVec Smaller(FloatVec x, FloatVec y) {
  return hn::IfThenElse(hn::Or(hn::Gt(x, y), hn::IsNaN(y)), y, x);
}

// WholeVector loads and stores a full vector. PartVector handles the remainder at the end of a
// loop, and reads the missing lanes as `padding`.
struct WholeVector {
  static HWY_INLINE FloatVec Load(const float* from, float /*padding*/ = 0) { return Get(from); }
  static HWY_INLINE void Store(FloatVec value, float* to) { Put(value, to); }
};
struct PartVector {
  HWY_INLINE FloatVec Load(const float* from, float padding = 0) const {
    return hn::LoadNOr(All(padding), FloatTag(), from, count);
  }
  HWY_INLINE void Store(FloatVec value, float* to) const {
    hn::StoreN(value, FloatTag(), to, count);
  }

  size_t count;
};

// Calls body(position, vector), where `vector` is a WholeVector or a PartVector.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) body(i, WholeVector());
  if (i < count) body(i, PartVector{static_cast<size_t>(count - i)});
}

// exp(x) for x up to 0, within 3e-7 of itself. It is 0 where it would be subnormal, and keeps NaN.
HWY_INLINE FloatVec ExpUpToZero(FloatVec x) {
  // Adding this leaves a whole number, biased as an exponent is, in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  const FloatVec biased = hn::MulAdd(x, All(std::numbers::log2e_v<float>), All(kRounder));
  const FloatVec power = hn::Sub(biased, All(kRounder));
  // log(2) in two parts, of which the first has few enough bits for an exact product.
  FloatVec rest = hn::NegMulAdd(power, All(0.693359375F), x);
  rest = hn::NegMulAdd(power, All(static_cast<float>(std::numbers::ln2 - 0.693359375)), rest);
  FloatVec series = hn::MulAdd(All(1.0F / 720), rest, All(1.0F / 120));
  series = hn::MulAdd(series, rest, All(1.0F / 24));
  series = hn::MulAdd(series, rest, All(1.0F / 6));
  series = hn::MulAdd(series, rest, All(0.5F));
  series = hn::MulAdd(series, rest, All(1));
  series = hn::MulAdd(series, rest, All(1));
  const auto bits = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), biased));
  return hn::IfThenZeroElse(hn::Lt(x, All(-87)), hn::Mul(series, hn::BitCast(FloatTag(), bits)));
}

// out[column, row] = in[row, column] * factor
inline void Transpose(const float* in, int64_t in_stride, int64_t rows, int64_t columns,
                      float factor, float* out, int64_t stride) {
  int64_t whole_rows = 0;
  const int64_t whole_columns = columns / 4 * 4;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<float> tag;
  const auto times = hn::Set(tag, factor);
  whole_rows = rows / 4 * 4;
  for (int64_t row = 0; row < whole_rows; row += 4) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      const float* const from = in + row * in_stride + column;
      const auto a = hn::LoadU(tag, from);
      const auto b = hn::LoadU(tag, from + in_stride);
      const auto c = hn::LoadU(tag, from + 2 * in_stride);
      const auto d = hn::LoadU(tag, from + 3 * in_stride);
      const auto low_ac = hn::Mul(hn::InterleaveLower(tag, a, c), times);
      const auto low_bd = hn::Mul(hn::InterleaveLower(tag, b, d), times);
      const auto high_ac = hn::Mul(hn::InterleaveUpper(tag, a, c), times);
      const auto high_bd = hn::Mul(hn::InterleaveUpper(tag, b, d), times);
      float* const to = out + column * stride + row;
      hn::StoreU(hn::InterleaveLower(tag, low_ac, low_bd), tag, to);
      hn::StoreU(hn::InterleaveUpper(tag, low_ac, low_bd), tag, to + stride);
      hn::StoreU(hn::InterleaveLower(tag, high_ac, high_bd), tag, to + 2 * stride);
      hn::StoreU(hn::InterleaveUpper(tag, high_ac, high_bd), tag, to + 3 * stride);
    }
  }
#endif
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      out[column * stride + row] = in[row * in_stride + column] * factor;
    }
  }
}

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_FLOAT_VECTORS_INL_H_
