// Conversions between vectors of floats and bytes. Highway includes it once for each target.

#if defined(OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_
#undef OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_
#else
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>

#include "core/backends/cpu/simd/float_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {

// Rounds floats, adds a zero point and limits them. All three numbers are for unsigned bytes.
class ByteRounder {
 public:
  ByteRounder(int zero, int least, int most, uint8_t flip)
      : high_(All(static_cast<float>(most - zero))),
        zero_(hn::Set(ShortTag(), static_cast<int16_t>(zero))),
        low_(hn::Set(ByteTag(), static_cast<uint8_t>(least))),
        flip_(hn::Set(ByteTag(), flip)) {}

  // Stores up to four vectors, of which only the first `count` lanes if there are more.
  template <int kVectors>
  HWY_INLINE void Store(const FloatVec (&values)[kVectors], int64_t count, uint8_t* out) const {
    const auto shorts = [&](int i) HWY_ATTR __attribute__((always_inline)) {
      const auto pair = hn::ReorderDemote2To(ShortTag(), Round(values[i % kVectors]),
                                             Round(values[(i + 1) % kVectors]));
      return hn::SaturatedAdd(pair, zero_);
    };
    // Narrowing works within blocks of 16 bytes, so it interleaves the vectors.
    static constexpr auto kOrder = [] {
      constexpr int kBlocks = kFloatLanes / 4;
      std::array<int32_t, kFloatLanes> order{};
      for (int i = 0; i < kFloatLanes; ++i) order[i] = i % kBlocks * 4 + i / kBlocks;
      return order;
    }();
    const auto mixed = hn::BitCast(IntTag(), hn::ReorderDemote2To(ByteTag(), shorts(0), shorts(2)));
    const auto ordered = hn::TableLookupLanes(mixed, hn::SetTableIndices(IntTag(), kOrder.data()));
    const hn::FixedTag<uint8_t, kVectors * kFloatLanes> tag;
    const auto bytes =
        hn::ResizeBitCast(tag, hn::Xor(hn::Max(hn::BitCast(ByteTag(), ordered), low_), flip_));
    if (HWY_LIKELY(count >= kVectors * kFloatLanes)) return hn::StoreU(bytes, tag, out);
    hn::StoreN(bytes, tag, out, count);
  }

 private:
  using IntTag = hn::RebindToSigned<FloatTag>;
  using ShortTag = hn::Repartition<int16_t, FloatTag>;
  using ByteTag = hn::Repartition<uint8_t, FloatTag>;

  // NaN ends as the lowest byte.
  HWY_INLINE hn::Vec<IntTag> Round(FloatVec x) const {
#if HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128
    // The minimum keeps a NaN, and the conversion gives the lowest integer for what it cannot hold.
    return hn::NearestIntInRange(IntTag(), hn::Min(high_, x));
#else
    const FloatVec low = All(-256);
    return hn::NearestIntInRange(IntTag(), hn::Min(hn::IfThenElse(hn::Gt(x, low), x, low), high_));
#endif
  }

  FloatVec high_;
  hn::Vec<ShortTag> zero_;
  hn::Vec<ByteTag> low_;
  hn::Vec<ByteTag> flip_;
};

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTES_INL_H_
