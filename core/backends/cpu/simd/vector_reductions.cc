#include "core/backends/cpu/simd/vector_reductions.h"

#include <algorithm>
#include <cmath>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/simd/vector_reductions.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>
#include "core/backends/cpu/simd/float_vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {

// Blocks are added up in float64, so the error does not grow with the length.
double SumLoop(const float* in, size_t count) {
  constexpr size_t kBlock = 1024;
  const FloatTag tag;
  const size_t lanes = hn::Lanes(tag);
  double total = 0;
  for (size_t i = 0; i < count;) {
    const size_t end = std::min(i + kBlock, count);
    FloatVec even = All(0);
    FloatVec odd = All(0);
    for (; i + 2 * lanes <= end; i += 2 * lanes) {
      even = hn::Add(even, hn::LoadU(tag, in + i));
      odd = hn::Add(odd, hn::LoadU(tag, in + i + lanes));
    }
    for (; i < end; i += lanes) even = hn::Add(even, hn::LoadN(tag, in + i, end - i));
    total += hn::ReduceSum(tag, hn::Add(even, odd));
  }
  return total;
}

float MagnitudeLoop(const float* in, size_t count) {
  const FloatTag tag;
  const size_t lanes = hn::Lanes(tag);
  FloatVec even = All(0);
  FloatVec odd = All(0);
  size_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    even = hn::Add(even, hn::Abs(hn::LoadU(tag, in + i)));
    odd = hn::Add(odd, hn::Abs(hn::LoadU(tag, in + i + lanes)));
  }
  for (; i < count; i += lanes) even = hn::Add(even, hn::Abs(hn::LoadN(tag, in + i, count - i)));
  return hn::ReduceSum(tag, hn::Add(even, odd));
}

// The maximum of the elements times `sign`.
float MaxLoop(const float* in, size_t count, float sign) {
  const FloatTag tag;
  const size_t lanes = hn::Lanes(tag);
  const FloatVec first = All(in[0]);
  FloatVec best = All(in[0] * sign);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    best = Larger(best, hn::Mul(hn::LoadU(tag, in + i), All(sign)));
  }
  best = Larger(best, hn::Mul(hn::LoadNOr(first, tag, in + i, count - i), All(sign)));
  return hn::AllFalse(tag, hn::IsNaN(best)) ? hn::ReduceMax(tag, best) : NAN;
}

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::simd {

HWY_EXPORT(SumLoop);
HWY_EXPORT(MagnitudeLoop);
HWY_EXPORT(MaxLoop);

double SumOf(const float* in, size_t count) { return HWY_DYNAMIC_DISPATCH(SumLoop)(in, count); }

float SumOfMagnitudes(const float* in, size_t count) {
  return HWY_DYNAMIC_DISPATCH(MagnitudeLoop)(in, count);
}

float MaxOf(const float* in, size_t count) { return HWY_DYNAMIC_DISPATCH(MaxLoop)(in, count, 1); }
float MinOf(const float* in, size_t count) { return -HWY_DYNAMIC_DISPATCH(MaxLoop)(in, count, -1); }

}  // namespace opserve::simd
#endif  // HWY_ONCE
