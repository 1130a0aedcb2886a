#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_NAN_CLEARING_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_NAN_CLEARING_H_

#include <cstdint>

#include "core/backends/cuda/launch.h"

namespace opserve::cuda {

// Replaces each NaN of a tensor by zero, in place.
struct NanClearing {
  // For attention's output, [batch, queries, heads, depth]. A NaN stays there if the column of V
  // that it sums is not finite, as it would with weights of zero. Strides count elements.
  struct Values {
    int64_t keys = 0;  // 0 for any other tensor.
    int64_t queries = 1;
    int64_t heads = 1;
    int64_t depth = 1;
    int64_t batch_stride = 0;
    int64_t row_stride = 0;
    int64_t head_stride = 0;
    int64_t group = 1;  // The heads that share one of V.
  };

  uint32_t element_bytes;  // 2 or 4.
  uint32_t infinity;       // Its bits, which every NaN's magnitude exceeds.
  int64_t elements;
  Values values;

  OPSERVE_HOST_DEVICE uint32_t MagnitudeAt(const void* data, int64_t index) const {
    return element_bytes == 2 ? static_cast<const uint16_t*>(data)[index] & 0x7FFFU
                              : static_cast<const uint32_t*>(data)[index] & 0x7FFFFFFFU;
  }

  OPSERVE_HOST_DEVICE void Apply(const void* v, void* data, int64_t index) const {
    if (MagnitudeAt(data, index) <= infinity) return;
    const int64_t row = index / values.depth;
    const int64_t column = row / values.heads / values.queries * values.batch_stride +
                           row % values.heads / values.group * values.head_stride +
                           index % values.depth;
    for (int64_t key = 0; key < values.keys; ++key) {
      if (MagnitudeAt(v, column + key * values.row_stride) >= infinity) return;
    }
    if (element_bytes == 2) {
      static_cast<uint16_t*>(data)[index] = 0;
    } else {
      static_cast<uint32_t*>(data)[index] = 0;
    }
  }
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_NAN_CLEARING_H_
