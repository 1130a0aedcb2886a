#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_SIMD_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_SIMD_H_

#include "core/kernel/kernel_registry.h"

// Our own threaded CPU kernels, vectorised with Highway. They are part of the CPU backend.

namespace opserve::simd {

void RegisterKernels(KernelRegistry& registry);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_SIMD_H_
