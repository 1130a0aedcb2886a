#include <algorithm>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/depthwise_line.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

// With a line of up to seven taps and one input, these fill sixteen registers.
constexpr int kPixels = 7;

// Each input pixel is loaded once, for all the outputs that it reaches. At an edge, bit i of
// `inside` says whether the tile's i-th input is in the image.
template <int kTaps, int kStride, bool kEdge>
HWY_INLINE void ConvolveTile(const DepthwiseLine& line, int64_t x, uint32_t inside) {
  constexpr int kInputs = (kPixels - 1) * kStride + kTaps;
  const int64_t channels = line.channels;
  const int64_t start = (x * kStride - line.pad_before) * channels;
  const int64_t pixels = line.out_width - x;
  const float* weights = line.weights;
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);
    Vec sums[1][kPixels];
    const Vec bias = LoadBias(line.epilogue, channel);
    HWY_UNROLL(8) for (Vec& sum : sums[0]) sum = bias;

    for (const float* const source : line.lines) {
      const float* const line_weights = weights;
      weights += kTaps * kLanes;
      if (source == nullptr) continue;
      Vec taps[kTaps];
      HWY_UNROLL(8) for (int tap = 0; tap < kTaps; ++tap) {
        taps[tap] = hn::Load(Tag(), line_weights + tap * kLanes);
      }
      int64_t position = start + channel;
      HWY_UNROLL(20) for (int input = 0; input < kInputs; ++input, position += channels) {
        if (kEdge && HWY_UNLIKELY((inside >> input & 1) == 0)) continue;
        const Vec value = hn::LoadU(Tag(), source + position);
        HWY_UNROLL(8) for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int tap = input - pixel * kStride;
          if (tap >= 0 && tap < kTaps) Accumulate(sums[0][pixel], value, taps[tap]);
        }
      }
    }

    Activate(line.epilogue.activation, sums);
    float* const out = line.out + x * channels + channel;
    HWY_UNROLL(8) for (int pixel = 0; pixel < kPixels; ++pixel) {
      if (!kEdge || pixel < pixels) hn::StoreU(sums[0][pixel], Tag(), out + pixel * channels);
    }
  }
}

template <int kTaps, int kStride>
HWY_NOINLINE void ConvolveLine(const DepthwiseLine& given) {
  constexpr int64_t kInputs = (kPixels - 1) * kStride + kTaps;
  const DepthwiseLine line = given;  // A local copy, so that stores cannot alias it.
  const int64_t prefetch = std::ssize(line.prefetch);
  const int64_t prefetch_per_tile = prefetch * kPixels / line.out_width;
  int64_t fetched = 0;
  for (int64_t x = 0; x < line.out_width; x += kPixels) {
    for (const int64_t stop = std::min(fetched + prefetch_per_tile, prefetch); fetched < stop;
         fetched += kLineFloats) {
      __builtin_prefetch(line.prefetch.data() + fetched, 0, 2);
    }
    const int64_t first = x * kStride - line.pad_before;
    const int64_t begin = std::clamp<int64_t>(-first, 0, kInputs);
    const int64_t end = std::clamp<int64_t>(line.in_width - first, begin, kInputs);
    if (end - begin == kInputs && x + kPixels <= line.out_width) {
      ConvolveTile<kTaps, kStride, false>(line, x, 0);
    } else {
      ConvolveTile<kTaps, kStride, true>(line, x, (1U << end) - (1U << begin));
    }
  }
}

template <int kStride>
void ConvolveWithStride(const DepthwiseLine& line) {
  if (line.kernel_width == 3) return ConvolveLine<3, kStride>(line);
  if (line.kernel_width == 5) return ConvolveLine<5, kStride>(line);
  ConvolveLine<7, kStride>(line);
}

}  // namespace

void DepthwiseLoop(const DepthwiseLine& line) {
  line.stride == 1 ? ConvolveWithStride<1>(line) : ConvolveWithStride<2>(line);
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(DepthwiseLoop);

void ConvolveDepthwise(const DepthwiseLine& line) { HWY_DYNAMIC_DISPATCH(DepthwiseLoop)(line); }

}  // namespace opserve::gemm
#endif  // HWY_ONCE
