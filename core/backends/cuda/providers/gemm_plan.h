#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_GEMM_PLAN_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_GEMM_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/backends/cuda/providers/libraries.h"
#include "core/backends/cuda/providers/sequence.h"

namespace opserve::cuda {

// out[..., m, n] = left[..., m, k] times right[..., k, n], for a batch of any rank.
struct BatchedMatmul {
  struct Matrix {
    int64_t offset = 0;
    // For the batch's dimensions, then the rows, then the columns. A matrix that is not transposed
    // has 1 for its columns, and a transposed one has 1 for its rows.
    Shape strides;
    bool transposed = false;
  };

  DType dtype;
  MathMode math;
  Shape batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix left;
  Matrix right;
  Matrix out;  // Never transposed.
};

// A batched matmul as calls to cuBLASLt, which has only one batch dimension and column-major
// matrices.
struct GemmPlan {
  struct Offsets {  // In bytes.
    size_t left;
    size_t right;
    size_t out;
  };

  Gemm gemm;
  std::vector<Offsets> calls;
};

// Returns nothing if a size exceeds 32 bits, or if the matmul would take thousands of calls.
std::optional<GemmPlan> PlanGemm(const BatchedMatmul& product);

struct GemmAddresses {
  Address left;
  Address right;
  Address out;
  std::optional<Address> bias;
  std::optional<Address> addend;  // Laid out as `out`.
};

// Adds the plan's calls of `gemm`, a kernel that the library built for it.
void AddGemmCalls(const GemmPlan& plan, const std::shared_ptr<const Kernel>& gemm,
                  const GemmAddresses& addresses, Sequence& sequence);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_GEMM_PLAN_H_
