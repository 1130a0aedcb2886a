#ifndef OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_HELPER_KERNELS_H_
#define OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_HELPER_KERNELS_H_

#include "core/backends/cuda/providers/image_padding.h"
#include "core/backends/cuda/providers/nan_clearing.h"

namespace opserve::cuda {

void LaunchPadding(const ImagePadding& padding, const void* source, void* target,
                   const Launch& launch);

void LaunchNanClearing(const NanClearing& clearing, const void* values, void* data,
                       const Launch& launch);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_HELPER_KERNELS_H_
