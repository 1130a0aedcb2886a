#include "core/backends/simd/provider.h"

namespace opserve::simd {

void RegisterCastKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::simd
