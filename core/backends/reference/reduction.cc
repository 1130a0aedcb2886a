#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterReductionKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
