#include "core/backends/simd/simd.h"

#include "core/backends/simd/provider.h"

namespace opserve::simd {

void RegisterKernels(KernelRegistry& registry) {
  RegisterCopyKernels(registry);
  RegisterPointwiseKernels(registry);
  RegisterPoolKernels(registry);
  RegisterResizeKernels(registry);
}

}  // namespace opserve::simd
