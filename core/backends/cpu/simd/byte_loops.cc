#include "core/backends/cpu/simd/byte_loops.h"

#include <algorithm>
#include <cmath>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/simd/byte_loops.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/simd/bytes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kPair = 2 * kFloatLanes;

// Calls value(position, lanes) for each vector, where `lanes` may be more than a vector has.
template <typename Value>
HWY_INLINE void StoreRounded(const ByteRounder& rounder, int64_t count, uint8_t* out,
                             const Value& value) {
  constexpr int64_t kStep = 4 * kFloatLanes;
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    FloatVec values[4];
    HWY_UNROLL(4) for (int j = 0; j < 4; ++j) values[j] = value(i + j * kFloatLanes, kFloatLanes);
    rounder.Store(values, kStep, out + i);
  }
  for (; i < count; i += kFloatLanes) {
    const FloatVec values[1] = {value(i, count - i)};
    rounder.Store(values, count - i, out + i);
  }
}

template <typename Byte>
HWY_INLINE FloatVec LoadBytes(const uint8_t* from, int64_t lanes) {
  const hn::Rebind<Byte, FloatTag> tag;
  const auto* const typed = reinterpret_cast<const Byte*>(from);
  const auto bytes = lanes >= kFloatLanes ? hn::LoadU(tag, typed) : hn::LoadN(tag, typed, lanes);
  return hn::ConvertTo(FloatTag(), hn::PromoteTo(hn::RebindToSigned<FloatTag>(), bytes));
}

// The same bits on every target, whether or not it has the instruction.
HWY_INLINE FloatVec Fused(FloatVec x, float factor, FloatVec addend) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(x, All(factor), addend);
#else
  float values[kFloatLanes];
  float sums[kFloatLanes];
  Put(x, values);
  Put(addend, sums);
  for (int64_t i = 0; i < kFloatLanes; ++i) sums[i] = std::fma(values[i], factor, sums[i]);
  return Get(sums);
#endif
}

template <typename Byte>
void DequantizeAs(const uint8_t* in, int64_t count, float scale, Byte zero, float* out) {
  const auto value = [&](int64_t i, int64_t lanes) HWY_ATTR {
    return hn::Mul(hn::Sub(LoadBytes<Byte>(in + i, lanes), All(zero)), All(scale));
  };
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) Put(value(i, kFloatLanes), out + i);
  if (i < count) hn::StoreN(value(i, count - i), FloatTag(), out + i, count - i);
}

template <typename Byte>
void AddAs(const QuantizedAddParams p, const uint8_t* x, const uint8_t* y, int64_t count,
           uint8_t flip, uint8_t* out) {
  const ByteRounder rounder(flip, static_cast<int>(p.low) + flip, static_cast<int>(p.high) + flip,
                            flip);
  StoreRounded(rounder, count, out, [=](int64_t i, int64_t lanes) HWY_ATTR {
    return Fused(LoadBytes<Byte>(x + i, lanes), p.x_factor,
                 Fused(LoadBytes<Byte>(y + i, lanes), p.y_factor, All(p.offset)));
  });
}

template <typename Byte>
void LargestAs(const Byte* in, int64_t rows, int64_t length, Byte* out) {
  const hn::CappedTag<Byte, 32> tag;
  constexpr int64_t kBytes = hn::MaxLanes(tag);
  if (length < kBytes) {
    std::copy_n(in, length, out);
    for (int64_t i = length; i < rows * length; i += length) {
      std::transform(out, out + length, in + i, out, [](Byte a, Byte b) { return std::max(a, b); });
    }
    return;
  }
  // The last vector may overlap the one before it.
  for (int64_t next = 0; next < length; next += kBytes) {
    const int64_t i = std::min(next, length - kBytes);
    auto largest = hn::LoadU(tag, in + i);
    for (int64_t row = 1; row < rows; ++row) {
      largest = hn::Max(largest, hn::LoadU(tag, in + row * length + i));
    }
    hn::StoreU(largest, tag, out + i);
  }
}

}  // namespace

void FlipLoop(const uint8_t* in, int64_t count, uint8_t* out) {
  const hn::ScalableTag<uint8_t> tag;
  constexpr int64_t kBytes = hn::MaxLanes(tag);
  int64_t i = 0;
  for (; i + kBytes <= count; i += kBytes) {
    hn::StoreU(hn::Xor(hn::LoadU(tag, in + i), hn::Set(tag, 0x80)), tag, out + i);
  }
  for (; i < count; ++i) out[i] = in[i] ^ 0x80;
}

void ColorLoop(const uint8_t* in, int64_t plane, int64_t pixels, uint8_t flip, uint8_t* out) {
  const hn::CappedTag<uint8_t, 32> tag;
  constexpr int64_t kBytes = hn::MaxLanes(tag);
  if (pixels < kBytes) {
    for (int64_t i = 0; i < 3 * pixels; ++i) out[i] = in[i % 3 * plane + i / 3] ^ flip;
    return;
  }
  // The last vector may overlap the one before it.
  for (int64_t next = 0; next < pixels; next += kBytes) {
    const int64_t x = std::min(next, pixels - kBytes);
    const auto color = [&](int64_t i) HWY_ATTR {
      return hn::Xor(hn::LoadU(tag, in + i * plane + x), hn::Set(tag, flip));
    };
    hn::StoreInterleaved3(color(0), color(1), color(2), tag, out + 3 * x);
  }
}

void QuantizeLoop(const float* in, int64_t count, float scale, uint8_t zero, uint8_t flip,
                  uint8_t* out) {
  StoreRounded({zero ^ flip, 0, 255, flip}, count, out, [=](int64_t i, int64_t lanes) HWY_ATTR {
    return hn::Div(lanes >= kFloatLanes ? Get(in + i) : hn::LoadN(FloatTag(), in + i, lanes),
                   All(scale));
  });
}

void DequantizeLoop(const uint8_t* in, int64_t count, float scale, uint8_t zero, uint8_t flip,
                    float* out) {
  flip == 0 ? DequantizeAs(in, count, scale, zero, out)
            : DequantizeAs(in, count, scale, static_cast<int8_t>(zero), out);
}

void RangeLoop(const float* in, int64_t count, float* low, float* high) {
  FloatVec least[2] = {All(*low), All(*low)};
  FloatVec most[2] = {All(*high), All(*high)};
  const auto extend = [&](int which, FloatVec value) HWY_ATTR {
    value = hn::IfThenElse(hn::IsNaN(value), All(*low), value);
    least[which] = hn::Min(least[which], value);
    most[which] = hn::Max(most[which], value);
  };
  int64_t i = 0;
  for (; i + kPair <= count; i += kPair) {
    extend(0, Get(in + i));
    extend(1, Get(in + i + kFloatLanes));
  }
  ForEachVector(count - i,
                [&](int64_t j, auto vector) HWY_ATTR { extend(0, vector.Load(in + i + j, *low)); });
  *low = hn::ReduceMin(FloatTag(), hn::Min(least[0], least[1]));
  *high = hn::ReduceMax(FloatTag(), hn::Max(most[0], most[1]));
}

void AddLoop(const QuantizedAddParams& params, const uint8_t* x, const uint8_t* y, int64_t count,
             uint8_t flip, uint8_t* out) {
  (flip == 0 ? AddAs<uint8_t> : AddAs<int8_t>)(params, x, y, count, flip, out);
}

void LargestLoop(const uint8_t* in, int64_t rows, int64_t length, uint8_t flip, uint8_t* out) {
  if (flip == 0) return LargestAs(in, rows, length, out);
  LargestAs(reinterpret_cast<const int8_t*>(in), rows, length, reinterpret_cast<int8_t*>(out));
}

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::simd {

HWY_EXPORT(FlipLoop);
HWY_EXPORT(ColorLoop);
HWY_EXPORT(QuantizeLoop);
HWY_EXPORT(DequantizeLoop);
HWY_EXPORT(RangeLoop);
HWY_EXPORT(AddLoop);
HWY_EXPORT(LargestLoop);

void FlipSigns(const uint8_t* in, int64_t count, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(FlipLoop)(in, count, out);
}

void InterleaveColors(const uint8_t* in, int64_t plane, int64_t pixels, uint8_t flip,
                      uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(ColorLoop)(in, plane, pixels, flip, out);
}

void QuantizeToBytes(const float* in, int64_t count, float scale, uint8_t zero, uint8_t flip,
                     uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(QuantizeLoop)(in, count, scale, zero, flip, out);
}

void DequantizeBytes(const uint8_t* in, int64_t count, float scale, uint8_t zero, uint8_t flip,
                     float* out) {
  HWY_DYNAMIC_DISPATCH(DequantizeLoop)(in, count, scale, zero, flip, out);
}

void ExtendRange(const float* in, int64_t count, float* low, float* high) {
  HWY_DYNAMIC_DISPATCH(RangeLoop)(in, count, low, high);
}

void AddBytes(const QuantizedAddParams& params, const uint8_t* x, const uint8_t* y, int64_t count,
              uint8_t flip, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(AddLoop)(params, x, y, count, flip, out);
}

void LargestBytes(const uint8_t* in, int64_t rows, int64_t length, uint8_t flip, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(LargestLoop)(in, rows, length, flip, out);
}

}  // namespace opserve::simd
#endif  // HWY_ONCE
