#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_CHANNEL_MEANS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_CHANNEL_MEANS_H_

#include <cstdint>

#include "core/tensor/layout.h"

namespace opserve::simd {

// The mean of each channel of each image. It is the same for any number of threads.
class ChannelMeans {
 public:
  ChannelMeans(const Shape& shape, Layout layout);

  int64_t scratch_floats() const { return planes_ * chunks_ * chunk_floats_; }

  // Every thread of a parallel region calls it, or one outside any. They leave together.
  void Compute(const float* in, float* scratch, float* out) const;

 private:
  void SumChunk(const float* in, int64_t pixels, float* sums) const;

  int64_t lanes_;
  int64_t planes_;
  int64_t pixels_;
  int64_t width_;  // How many pixels are added as one row.
  int64_t chunks_;
  int64_t chunk_floats_;
};

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_CHANNEL_MEANS_H_
