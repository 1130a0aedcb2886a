#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_IMAGE_PADDING_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_IMAGE_PADDING_H_

#include <cstdint>

#include "core/backends/cuda/launch.h"

namespace opserve::cuda {

// Copies images into channels-last ones of another size, with zeros where they have no element.
// Both hold fewer than 2^31 elements.
struct ImagePadding {
  struct Extent {
    uint32_t channels;
    uint32_t height;
    uint32_t width;
  };

  uint32_t element_bytes;  // 2 or 4.
  uint32_t batch;
  Extent source;
  Extent target;
  bool source_is_plain;
  // Where the source's first pixel goes. Negative values crop.
  int32_t top;
  int32_t left;

  OPSERVE_HOST_DEVICE uint32_t elements() const {
    return batch * target.channels * target.height * target.width;
  }

  // The source's element for one of the target's, or -1 for a zero.
  OPSERVE_HOST_DEVICE int64_t SourceOf(uint32_t index) const {
    const uint32_t pixel = index / target.channels;
    const uint32_t line = pixel / target.width;
    const uint32_t n = line / target.height;
    const uint32_t c = index % target.channels;
    // A position before the source wraps around to a large one, which fails the test below.
    const uint32_t h = line % target.height - top;
    const uint32_t w = pixel % target.width - left;
    if (c >= source.channels || h >= source.height || w >= source.width) return -1;
    return source_is_plain ? ((n * source.channels + c) * source.height + h) * source.width + w
                           : ((n * source.height + h) * source.width + w) * source.channels + c;
  }
};

void PadOnHost(const ImagePadding& padding, const void* source, void* target);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_IMAGE_PADDING_H_
