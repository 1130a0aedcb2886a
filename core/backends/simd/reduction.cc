#include "core/backends/simd/provider.h"

namespace opserve::simd {

void RegisterReductionKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::simd
