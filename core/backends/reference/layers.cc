#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterLayerKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
