#ifndef OPSERVE_CORE_BACKENDS_CPU_ONEDNN_ONEDNN_H_
#define OPSERVE_CORE_BACKENDS_CPU_ONEDNN_ONEDNN_H_

#include <string>

#include "core/kernel/kernel_registry.h"

namespace opserve::onednn {

void RegisterKernels(KernelRegistry& registry);

// Sets the number of threads for which the calling thread makes primitives.
void SetMaxThreads(int threads);

// The instructions that oneDNN uses here, such as "avx2". ONEDNN_MAX_CPU_ISA can lower it.
std::string EffectiveIsa();

}  // namespace opserve::onednn

#endif  // OPSERVE_CORE_BACKENDS_CPU_ONEDNN_ONEDNN_H_
