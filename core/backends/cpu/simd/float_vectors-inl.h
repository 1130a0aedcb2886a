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

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_FLOAT_VECTORS_INL_H_
