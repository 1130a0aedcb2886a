#include <algorithm>
#include <cmath>
#include <limits>

#include "core/backends/cpu/gemm/microkernels.h"

#define OPSERVE_WITH_VNNI
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/rounded_gemm.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/float_output-inl.h"
#include "core/backends/cpu/simd/bytes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

// Outside this range a sum of squares has lost digits in float32, or has overflowed.
constexpr float kMinSquares = 1e-28F;
constexpr float kMaxSquares = 1e36F;

// Calls `visit` with two vectors at a time, padded with zeros, and their position in the joined
// row.
HWY_INLINE void ForEachTwoVectors(const float* row, std::span<const Run> runs, const auto& visit) {
  int64_t position = 0;
  for (const Run run : runs) {
    const float* const from = row + run.offset;
    int64_t i = 0;
    for (; i + 2 * kLanes <= run.length; i += 2 * kLanes) {
      visit(hn::LoadU(Tag(), from + i), hn::LoadU(Tag(), from + i + kLanes), position + i);
    }
    if (const int64_t rest = run.length - i; rest > 0) {
      visit(hn::LoadN(Tag(), from + i, rest),
            rest > kLanes ? hn::LoadN(Tag(), from + i + kLanes, rest - kLanes) : Splat(0),
            position + i);
    }
    position += run.length;
  }
}

HWY_INLINE float SumOfSquares(const float* row, std::span<const Run> runs) {
  Vec sums[4] = {Splat(0), Splat(0), Splat(0), Splat(0)};
  ForEachTwoVectors(row, runs, [&](Vec low, Vec high, int64_t /*position*/) OPSERVE_INLINE {
    // Four sums take turns, so that none waits for the last addition to it.
    const Vec first = hn::MulAdd(low, low, sums[0]);
    const Vec second = hn::MulAdd(high, high, sums[1]);
    sums[0] = sums[2];
    sums[1] = sums[3];
    sums[2] = first;
    sums[3] = second;
  });
  return hn::ReduceSum(Tag(), hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

HWY_INLINE void Round(const float* row, std::span<const Run> runs, float factor, int16_t* out) {
  const Vec factors = hn::Set(Tag(), factor);
  const hn::RebindToSigned<Tag> ints;
  ForEachTwoVectors(row, runs, [&](Vec low, Vec high, int64_t position) OPSERVE_INLINE {
    hn::StoreU(hn::OrderedDemote2To(ShortTag(), hn::NearestIntInRange(ints, hn::Mul(low, factors)),
                                    hn::NearestIntInRange(ints, hn::Mul(high, factors))),
               ShortTag(), out + position);
  });
}

// For a row that is zero, tiny, huge or not finite. Returns its scale.
HWY_NOINLINE float RoundInDoubles(const float* row, std::span<const Run> runs, int16_t* out) {
  double squares = 0;
  int64_t depth = 0;
  for (const Run run : runs) {
    const float* const from = row + run.offset;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < run.length; ++i) squares += static_cast<double>(from[i]) * from[i];
    depth += run.length;
  }
  std::fill_n(out, depth + 1, 0);
  if (squares == 0) return 0;
  if (!std::isfinite(squares)) return std::numeric_limits<float>::quiet_NaN();
  const double scale = std::sqrt(squares) / kRoundedRowLength;
  for (const Run run : runs) {
    for (const float x : std::span(row + run.offset, run.length)) {
      *out++ = static_cast<int16_t>(std::lrint(x / scale));
    }
  }
  return static_cast<float>(scale);
}

void RoundToInt16(const Rows& rows, std::span<const Run> runs, float* pairs, int64_t stride,
                  RowScale* scales) {
  // A vector of rows at a time shares its square roots, and stays in the cache between the passes.
  for (int64_t first = 0; first < rows.count; first += kLanes) {
    const int64_t count = std::min(kLanes, rows.count - first);
    HWY_ALIGN float squares[kLanes] = {};
    HWY_ALIGN float factors[kLanes];
    HWY_ALIGN float steps[kLanes];
    for (int64_t i = 0; i < count; ++i) squares[i] = SumOfSquares(rows.At(first + i), runs);
    const Vec lengths = hn::Sqrt(hn::Load(Tag(), squares));
    hn::Store(hn::Div(Splat(kRoundedRowLength), lengths), Tag(), factors);
    hn::Store(hn::Mul(lengths, Splat(1 / kRoundedRowLength)), Tag(), steps);
    for (int64_t i = 0; i < count; ++i) {
      auto* const out = reinterpret_cast<int16_t*>(pairs + (first + i) * stride);
      if (squares[i] >= kMinSquares && squares[i] <= kMaxSquares) {
        Round(rows.At(first + i), runs, factors[i], out);
      } else {
        steps[i] = RoundInDoubles(rows.At(first + i), runs, out);
      }
      scales[first + i] = {steps[i], 0};
    }
  }
}

// The range includes 0, which therefore stays exact.
RowScale RoundToBytes(const float* row, std::span<const Run> runs, uint8_t* out) {
  constexpr float kMinScale = 1e-37F;  // Its inverse is finite.
  Vec least = Splat(0);
  Vec most = Splat(0);
  // As integers, the magnitudes of floats keep their order, and NaN is the largest.
  IntVec largest = hn::Zero(IntTag());
  ForEachTwoVectors(row, runs, [&](Vec low, Vec high, int64_t /*position*/) OPSERVE_INLINE {
    least = hn::Min(least, hn::Min(low, high));
    most = hn::Max(most, hn::Max(low, high));
    largest = hn::Max(largest, hn::Max(hn::BitCast(IntTag(), hn::Abs(low)),
                                       hn::BitCast(IntTag(), hn::Abs(high))));
  });
  if (!hn::AllTrue(Tag(), hn::IsFinite(hn::BitCast(Tag(), largest)))) {
    return {std::numeric_limits<float>::quiet_NaN(), 0};
  }
  // One step is spare, since the zero point is rounded.
  const float below = hn::ReduceMin(Tag(), least) / -254;
  const float scale = std::max(hn::ReduceMax(Tag(), most) / 254 + below, kMinScale);
  const float zero = std::ceil(below / scale * 254);
  const Vec factor = Splat(1 / scale);
  const simd::HWY_NAMESPACE::ByteRounder rounder(static_cast<int>(zero), 0, 255, 0);
  ForEachTwoVectors(row, runs, [&](Vec low, Vec high, int64_t position) OPSERVE_INLINE {
    const Vec steps[2] = {hn::Mul(low, factor), hn::Mul(high, factor)};
    rounder.Store(steps, 2 * kLanes, out + position);
  });
  return {scale, zero};
}

}  // namespace

void RoundLoop(const Rows& rows, std::span<const Run> runs, DType type, float* out, int64_t stride,
               RowScale* scales) {
  if (type == DType::kInt16) return RoundToInt16(rows, runs, out, stride, scales);
  for (int64_t i = 0; i < rows.count; ++i) {
    scales[i] = RoundToBytes(rows.At(i), runs, reinterpret_cast<uint8_t*>(out + i * stride));
  }
}

void RoundedPanelLoop(const PanelGemm& gemm) {
  gemm.weight_type == DType::kInt16 ? MultiplyColumns<Int16Pair>(gemm)
                                    : MultiplyColumns<ByteQuad>(gemm);
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(RoundLoop);
HWY_EXPORT(RoundedPanelLoop);

void RoundRows(const Rows& rows, std::span<const Run> runs, DType type, float* out, int64_t stride,
               RowScale* scales) {
  HWY_DYNAMIC_DISPATCH(RoundLoop)(rows, runs, type, out, stride, scales);
}

void MultiplyRoundedPanel(const PanelGemm& gemm) { HWY_DYNAMIC_DISPATCH(RoundedPanelLoop)(gemm); }

}  // namespace opserve::gemm
#endif  // HWY_ONCE
