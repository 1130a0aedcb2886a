#include "core/backends/cpu/simd/channel_means.h"

#include <algorithm>

#include "core/backends/cpu/simd/provider.h"
#include "core/backends/cpu/simd/vector_math.h"
#include "core/backends/cpu/simd/vector_reductions.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

constexpr int64_t kRowFloats = 512;
constexpr int64_t kRowsPerChunk = 64;

void Accumulate(const float* in, int64_t count, float* sums) {
  ApplyBinary(Pointwise::Kind::kAdd, sums, in, sums, count);
}

}  // namespace

ChannelMeans::ChannelMeans(const Shape& shape, Layout layout)
    : parallel_(Product(shape) >= kParallelElements),
      lanes_(Lanes(layout, shape[1])),
      planes_(shape[0] * shape[1] / lanes_),
      pixels_(shape[2] * shape[3]),
      width_(std::min(CeilDiv(kRowFloats, lanes_), pixels_)),
      chunks_(CeilDiv(pixels_, width_ * kRowsPerChunk)),
      chunk_floats_(lanes_ == 1 ? 0 : RoundUp(width_ * lanes_, kLineFloats)) {
  // Chunks give threads equal work where there is one plane.
  if (pixels_ * lanes_ >= kParallelElements)
    chunks_ = std::min(RoundUp<int64_t>(chunks_, 4), pixels_);
}

void ChannelMeans::SumChunk(const float* in, int64_t pixels, float* sums) const {
  int64_t width = std::min(width_, pixels);
  std::copy_n(in, width * lanes_, sums);
  for (int64_t done = width; done < pixels; done += width) {
    Accumulate(in + done * lanes_, std::min(width, pixels - done) * lanes_, sums);
  }
  for (; width > 1; width = CeilDiv<int64_t>(width, 2)) {
    Accumulate(sums + CeilDiv<int64_t>(width, 2) * lanes_, width / 2 * lanes_, sums);
  }
}

void ChannelMeans::Compute(const float* in, float* scratch, float* out) const {
  const auto count = static_cast<double>(pixels_);
  if (lanes_ == 1) {
    ParallelFor(planes_, parallel_, [&](int64_t plane) {
      out[plane] = static_cast<float>(SumOf(in + plane * pixels_, pixels_) / count);
    });
    return;
  }
  ParallelFor(planes_ * chunks_, parallel_, [&](int64_t task) {
    const int64_t first = task % chunks_ * pixels_ / chunks_;
    const int64_t end = (task % chunks_ + 1) * pixels_ / chunks_;
    SumChunk(in + (task / chunks_ * pixels_ + first) * lanes_, end - first,
             scratch + task * chunk_floats_);
  });
  ParallelFor(planes_, planes_ * chunks_ * lanes_ >= kParallelElements, [&](int64_t plane) {
    float* const sums = scratch + plane * chunks_ * chunk_floats_;
    // In pairs, so that the error grows only with the logarithm of the size.
    for (int64_t gap = 1; gap < chunks_; gap *= 2) {
      for (int64_t chunk = 0; chunk + gap < chunks_; chunk += 2 * gap) {
        Accumulate(sums + (chunk + gap) * chunk_floats_, lanes_, sums + chunk * chunk_floats_);
      }
    }
    ApplyUnary({Pointwise::Kind::kLinear, 1 / count}, sums, out + plane * lanes_, lanes_);
  });
}

}  // namespace opserve::simd
