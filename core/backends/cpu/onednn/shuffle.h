#ifndef OPSERVE_CORE_BACKENDS_CPU_ONEDNN_SHUFFLE_H_
#define OPSERVE_CORE_BACKENDS_CPU_ONEDNN_SHUFFLE_H_

#include "core/kernel/kernel_registry.h"

namespace opserve::onednn {

void RegisterShuffleKernels(KernelRegistry& registry);

}  // namespace opserve::onednn

#endif  // OPSERVE_CORE_BACKENDS_CPU_ONEDNN_SHUFFLE_H_
