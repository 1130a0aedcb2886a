#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_CHANNEL_MEANS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_CHANNEL_MEANS_H_

#include <cstdint>

#include "core/tensor/layout.h"

namespace opserve::simd {

// Computes the mean of each channel of each image, with the same result for any number of threads.
// Immutable, so threads may share it.
class ChannelMeans {
 public:
  ChannelMeans(const Shape& shape, Layout layout);

  int64_t scratch_floats() const { return planes_ * chunks_ * chunk_floats_; }

  void Compute(const float* in, float* scratch, float* out) const;

 private:
  void SumChunk(const float* in, int64_t pixels, float* sums) const;

  bool parallel_;
  int64_t lanes_;
  int64_t planes_;
  int64_t pixels_;
  int64_t width_;  // How many pixels are added as one row.
  int64_t chunks_;
  int64_t chunk_floats_;
};

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_CHANNEL_MEANS_H_
