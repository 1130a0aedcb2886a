#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterVolumeKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
