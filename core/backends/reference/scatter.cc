#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterScatterKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
