#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_IMAGE_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_IMAGE_H_

#include <cstdint>

#include "core/backends/cuda/kernels/portable.h"
#include "core/tensor/dtype.h"

namespace opserve::cuda {

// What one row or column of an output image takes from the input. A pool reads the cells
// [low, high) and divides by `weight`. A resize gives `weight` to `high`, and the rest to `low`.
struct InputWindow {
  int32_t low;
  int32_t high;
  float weight;
};

// From [planes, input_height, input_width, lanes] to [planes, height, width, lanes].
struct ImageArgs {
  DType dtype;
  bool packed;  // The lanes are whole packs.
  int64_t planes;
  int64_t lanes;
  int64_t input_height;
  int64_t input_width;
  int64_t height;
  int64_t width;
  const InputWindow* windows;  // Of the rows, then of the columns.
  const void* input;
  void* output;
};

void LaunchMaxPool(const Launch& launch, const ImageArgs& args);
void LaunchAveragePool(const Launch& launch, const ImageArgs& args);
void LaunchResize(const Launch& launch, const ImageArgs& args);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_IMAGE_H_
