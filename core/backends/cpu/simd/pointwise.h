#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_POINTWISE_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_POINTWISE_H_

#include <memory>

#include "core/kernel/kernel.h"

// The kernel for a chain of float32 pointwise steps. Other kernels also use it for their epilogue.

namespace opserve::simd {

bool SupportsChain(const Problem& problem);

// All operands are in `layout`. The output may be the first input.
std::unique_ptr<Kernel> PrepareChain(const Problem& problem, Layout layout);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_POINTWISE_H_
