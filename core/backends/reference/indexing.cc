#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterIndexingKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
