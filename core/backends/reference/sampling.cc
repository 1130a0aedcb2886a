#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterSamplingKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::reference
