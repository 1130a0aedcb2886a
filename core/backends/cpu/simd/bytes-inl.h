// Conversions between vectors of floats and bytes. Highway includes it once for each target.

#if defined(OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_
#undef OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_
#else
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/backends/cpu/simd/float_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {

// Rounds floats, adds a zero point and limits them. All three numbers are for unsigned bytes.
struct ByteRounder {
  // Adding it leaves a small float's nearest integer in the lowest bits.
  static constexpr float kShifter = 0x1.8p23F;

  ByteRounder(int zero, int least, int most, uint8_t sign_flip)
      : low(static_cast<float>(least - zero)),
        high(static_cast<float>(most - zero)),
        bias(std::bit_cast<int32_t>(kShifter) - zero),
        flip(sign_flip) {}

  // Stores two vectors, of which only the first `count` lanes if there are more.
  HWY_INLINE void Store(FloatVec first, FloatVec second, int64_t count, uint8_t* out) const {
    const hn::Repartition<int16_t, FloatTag> shorts;
    const hn::Rebind<uint8_t, decltype(shorts)> bytes;
    const auto packed =
        hn::DemoteTo(bytes, hn::OrderedDemote2To(shorts, Round(first), Round(second)));
    const auto result = hn::Xor(packed, hn::Set(bytes, flip));
    if (HWY_LIKELY(count >= 2 * kFloatLanes)) return hn::StoreU(result, bytes, out);
    hn::StoreN(result, bytes, out, count);
  }

  HWY_INLINE hn::Vec<hn::RebindToSigned<FloatTag>> Round(FloatVec x) const {
    const hn::RebindToSigned<FloatTag> ints;
#if HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128
    x = hn::Max(x, All(low));  // It gives its second operand if the first is NaN.
#else
    x = hn::IfThenElse(hn::Gt(x, All(low)), x, All(low));
#endif
    x = hn::Add(hn::Min(x, All(high)), All(kShifter));
    return hn::Sub(hn::BitCast(ints, x), hn::Set(ints, bias));
  }

  float low;
  float high;
  int32_t bias;
  uint8_t flip;
};

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_
