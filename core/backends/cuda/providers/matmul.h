#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_MATMUL_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_MATMUL_H_

#include <vector>

#include "core/backends/cuda/providers/library_provider.h"

namespace opserve::cuda {

// cuBLASLt's algorithms for a matmul_v2 problem.
std::vector<LibraryTactic> ListMatmuls(const Problem& problem, Layout layout,
                                       const TacticResources& resources);

// cuBLASLt's algorithms for a 1x1 convolution, which is one GEMM in the channels-last layout.
std::vector<LibraryTactic> ListConvolutionsAsMatmuls(const Problem& problem, Layout layout,
                                                     const TacticResources& resources);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_MATMUL_H_
