#include "core/backends/cpu/simd/row_loops.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/simd/row_loops.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>
#include "core/backends/cpu/simd/float_vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {
namespace {

// The sum of term(position, vector). Blocks are added up in float64, so the error does not grow
// with the length.
template <typename Term>
HWY_INLINE double Total(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 2048;
  double total = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(i + kBlock, count);
    FloatVec sums[4] = {All(0), All(0), All(0), All(0)};
    for (; i + 4 * kFloatLanes <= end; i += 4 * kFloatLanes) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j)
        sums[j] = hn::Add(sums[j], term(i + j * kFloatLanes, WholeVector()));
    }
    FloatVec sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    ForEachVector(
        end - i, [&](int64_t j, auto vector) HWY_ATTR { sum = hn::Add(sum, term(i + j, vector)); });
    total += hn::ReduceSum(FloatTag(), sum);
    i = end;
  }
  return total;
}

// Reads each element before it writes that one, since `out` may be `in`.
HWY_NOINLINE void NormalizeInFloat64(const float* in, const float* scale, const float* bias,
                                     double epsilon, float* out, int64_t count) {
  const auto size = static_cast<double>(count);
  const double mean = std::accumulate(in, in + count, 0.0) / size;
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += (in[i] - mean) * (in[i] - mean);
  const double factor = 1 / std::sqrt(squares / size + epsilon);
  for (int64_t i = 0; i < count; ++i) {
    out[i] = static_cast<float>((in[i] - mean) * factor * (scale == nullptr ? 1 : scale[i]) +
                                (bias == nullptr ? 0 : bias[i]));
  }
}

}  // namespace

// The maximum may drop a NaN, but the sum keeps it.
void SoftmaxLoop(const float* in, float* out, int64_t count) {
  FloatVec largest = All(-INFINITY);
  ForEachVector(count, [&](int64_t i, auto vector) HWY_ATTR {
    largest = hn::Max(largest, vector.Load(in + i, -INFINITY));
  });
  largest = hn::MaxOfLanes(FloatTag(), largest);
  const double total = Total(count, [&](int64_t i, auto vector) HWY_ATTR {
    const FloatVec weight = ExpUpToZero(hn::Sub(vector.Load(in + i, -INFINITY), largest));
    vector.Store(weight, out + i);
    return weight;
  });
  const FloatVec factor = All(static_cast<float>(1 / total));
  ForEachVector(count, [&](int64_t i, auto vector) HWY_ATTR {
    vector.Store(hn::Mul(vector.Load(out + i), factor), out + i);
  });
}

void NormalizeLoop(const float* in, const float* scale, const float* bias, double epsilon,
                   float* out, int64_t count) {
  // The next rows are often in another core's cache. Prefetch them during the later passes, which
  // load nothing new.
  constexpr int64_t kPrefetchDistance = 1024;
  const double share = 1 / static_cast<double>(count);
  const auto mean = static_cast<float>(
      share * Total(count, [&](int64_t i, auto vector) HWY_ATTR { return vector.Load(in + i); }));
  const auto centred = [&](int64_t i, auto vector)
                           HWY_ATTR { return hn::Sub(vector.Load(in + i, mean), All(mean)); };
  const double squares = Total(count, [&](int64_t i, auto vector) HWY_ATTR {
    __builtin_prefetch(in + i + kPrefetchDistance);
    const FloatVec difference = centred(i, vector);
    return hn::Mul(difference, difference);
  });
  const double deviation = std::sqrt(squares * share + epsilon);
  // In float32 the squares may overflow, and a large mean keeps too few digits of the differences.
  constexpr double kMaxDeviations = 64;
  if (!std::isfinite(deviation) || std::abs(mean) > kMaxDeviations * deviation) {
    return NormalizeInFloat64(in, scale, bias, epsilon, out, count);
  }
  const FloatVec factor = All(static_cast<float>(1 / deviation));
  ForEachVector(count, [&](int64_t i, auto vector) HWY_ATTR {
    __builtin_prefetch(out + i + kPrefetchDistance, 1);
    const FloatVec slope = scale == nullptr ? factor : hn::Mul(factor, vector.Load(scale + i));
    const FloatVec offset = bias == nullptr ? All(0) : vector.Load(bias + i);
    vector.Store(hn::MulAdd(centred(i, vector), slope, offset), out + i);
  });
}

void RmsNormalizeLoop(const float* in, const float* scale, double epsilon, float* out,
                      int64_t count) {
  double squares = Total(count, [&](int64_t i, auto vector) HWY_ATTR {
    const FloatVec x = vector.Load(in + i);
    return hn::Mul(x, x);
  });
  // In float32 the squares may overflow.
  if (std::isinf(squares)) {
    squares =
        std::accumulate(in, in + count, 0.0, [](double sum, double x) { return sum + x * x; });
  }
  const FloatVec factor =
      All(static_cast<float>(1 / std::sqrt(squares / static_cast<double>(count) + epsilon)));
  ForEachVector(count, [&](int64_t i, auto vector) HWY_ATTR {
    const FloatVec unit = hn::Mul(vector.Load(in + i), factor);
    vector.Store(scale == nullptr ? unit : hn::Mul(unit, vector.Load(scale + i)), out + i);
  });
}

void RotateLoop(const float* in, const float* cos, const float* sin, float* out, int64_t half) {
  ForEachVector(half, [&](int64_t i, auto vector) HWY_ATTR {
    const int64_t j = i + half;
    const FloatVec low = vector.Load(in + i);
    const FloatVec high = vector.Load(in + j);
    vector.Store(hn::NegMulAdd(high, vector.Load(sin + i), hn::Mul(low, vector.Load(cos + i))),
                 out + i);
    vector.Store(hn::MulAdd(low, vector.Load(sin + j), hn::Mul(high, vector.Load(cos + j))),
                 out + j);
  });
}

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::simd {

HWY_EXPORT(SoftmaxLoop);
HWY_EXPORT(NormalizeLoop);
HWY_EXPORT(RmsNormalizeLoop);
HWY_EXPORT(RotateLoop);

void SoftmaxRow(const float* in, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(SoftmaxLoop)(in, out, count);
}

void NormalizeRow(const float* in, const float* scale, const float* bias, double epsilon,
                  float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(NormalizeLoop)(in, scale, bias, epsilon, out, count);
}

void RmsNormalizeRow(const float* in, const float* scale, double epsilon, float* out,
                     int64_t count) {
  HWY_DYNAMIC_DISPATCH(RmsNormalizeLoop)(in, scale, epsilon, out, count);
}

void RotateRow(const float* in, const float* cos, const float* sin, float* out, int64_t half) {
  HWY_DYNAMIC_DISPATCH(RotateLoop)(in, cos, sin, out, half);
}

}  // namespace opserve::simd
#endif  // HWY_ONCE
