#include "core/backends/reference/reference.h"

#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterKernels(KernelRegistry& registry) {
  RegisterImageKernels(registry);
  RegisterLinearKernels(registry);
  RegisterMovementKernels(registry);
  RegisterNormalizationKernels(registry);
  RegisterPointwiseKernels(registry);
}

}  // namespace opserve::reference
