#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterBoxKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
