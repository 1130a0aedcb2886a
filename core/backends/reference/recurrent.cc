#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterRecurrentKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
