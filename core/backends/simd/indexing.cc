#include "core/backends/simd/provider.h"

namespace opserve::simd {

void RegisterIndexingKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::simd
