#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_ATTENTION_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_ATTENTION_H_

#include <cstdint>

#include "core/backends/cuda/kernels/portable.h"
#include "core/tensor/dtype.h"

namespace opserve::cuda {

// A matrix for each sample and head. Strides count elements.
struct HeadMatrices {
  const void* data;
  int64_t offset;
  int64_t batch_stride;
  int64_t head_stride;
  int64_t row_stride;
};

// As AttentionParams in core/ops/attention.h.
struct AttentionArgs {
  // How many adjacent elements a thread loads at once.
  static constexpr int kLoadWidth = 4;

  DType dtype;
  bool packed;  // All rows of Q, K and V are whole, aligned loads.
  bool causal;
  const int32_t* lengths;  // May be null.
  bool zero_nan_rows;
  float scale;
  int64_t batch;
  int64_t heads;
  int64_t group;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  HeadMatrices q;
  HeadMatrices k;
  HeadMatrices v;
  HeadMatrices mask;  // Its data may be null.
  int64_t mask_column_stride;
  HeadMatrices keep;  // Its data may be null.
  int64_t keep_column_stride;
  void* output;
};

void LaunchAttention(const Launch& launch, const AttentionArgs& args);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_ATTENTION_H_
