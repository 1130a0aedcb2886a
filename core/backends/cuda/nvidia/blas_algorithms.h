#ifndef OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_BLAS_ALGORITHMS_H_
#define OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_BLAS_ALGORITHMS_H_

#include <cublasLt.h>

#include <vector>

#include "core/backends/cuda/providers/libraries.h"

namespace opserve::cuda {

// A Gemm as cuBLASLt describes it. It is plain data, which needs neither a GPU nor freeing.
struct GemmDescriptors {
  static absl::StatusOr<GemmDescriptors> Of(const Gemm& gemm, const void* bias);

  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a;
  cublasLtMatrixLayoutOpaque_t b;
  cublasLtMatrixLayoutOpaque_t d;
};

// Algorithms with their settings, in the order of cuBLASLt's heuristics, for the current GPU.
absl::StatusOr<std::vector<Algorithm>> ListAlgorithms(const Gemm& gemm, size_t limit,
                                                      size_t workspace_bytes,
                                                      cublasLtHandle_t handle);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_BLAS_ALGORITHMS_H_
