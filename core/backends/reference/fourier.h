#ifndef OPSERVE_CORE_BACKENDS_REFERENCE_FOURIER_H_
#define OPSERVE_CORE_BACKENDS_REFERENCE_FOURIER_H_

#include "core/kernel/kernel_registry.h"

namespace opserve::reference {

void RegisterFourierKernels(KernelRegistry& registry);

}  // namespace opserve::reference

#endif  // OPSERVE_CORE_BACKENDS_REFERENCE_FOURIER_H_
