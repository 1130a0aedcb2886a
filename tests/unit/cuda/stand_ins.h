#ifndef OPSERVE_TESTS_UNIT_CUDA_STAND_INS_H_
#define OPSERVE_TESTS_UNIT_CUDA_STAND_INS_H_

#include "core/kernel/kernel_registry.h"

namespace opserve::testing {

// Registers the GPU module's own providers, with stand-ins behind them for cuDNN and cuBLASLt. They
// list tactics and answer CanFuse without a GPU. `registry` must not move afterwards.
void RegisterGpuProvidersWithoutGpu(KernelRegistry& registry);

}  // namespace opserve::testing

#endif  // OPSERVE_TESTS_UNIT_CUDA_STAND_INS_H_
