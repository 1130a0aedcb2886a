#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterTilingKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
