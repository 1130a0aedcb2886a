#ifndef OPSERVE_CORE_BACKENDS_REFERENCE_REFERENCE_H_
#define OPSERVE_CORE_BACKENDS_REFERENCE_REFERENCE_H_

#include "core/kernel/kernel_registry.h"

// Plain kernels for every op and dtype. They compute in double precision, or in 64-bit integers,
// and round once. Every other kernel is checked against them.

namespace opserve::reference {

void RegisterKernels(KernelRegistry& registry);

}  // namespace opserve::reference

#endif  // OPSERVE_CORE_BACKENDS_REFERENCE_REFERENCE_H_
