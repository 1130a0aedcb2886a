#include "core/backends/simd/provider.h"

namespace opserve::simd {

void RegisterQuantizationKernels(KernelRegistry& /*registry*/) {}

}  // namespace opserve::simd
