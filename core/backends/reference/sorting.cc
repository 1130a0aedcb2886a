#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterSortingKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
