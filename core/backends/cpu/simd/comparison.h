#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_COMPARISON_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_COMPARISON_H_

#include "core/kernel/kernel_registry.h"

namespace opserve::simd {

void RegisterComparisonKernels(KernelRegistry& registry);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_COMPARISON_H_
