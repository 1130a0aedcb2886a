#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterComparisonKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
