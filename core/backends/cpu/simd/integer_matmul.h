#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_INTEGER_MATMUL_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_INTEGER_MATMUL_H_

#include "core/kernel/kernel_registry.h"

namespace opserve::simd {

void RegisterIntegerMatmulKernels(KernelRegistry& registry);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_INTEGER_MATMUL_H_
