#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterQuantizationKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
