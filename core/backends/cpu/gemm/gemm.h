#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_GEMM_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_GEMM_H_

#include "core/kernel/kernel_registry.h"

namespace opserve::gemm {

// Our convolutions and matrix products with constant weights, for workers of `threads` threads.
void RegisterKernels(KernelRegistry& registry, int threads);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_GEMM_H_
