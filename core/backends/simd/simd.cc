#include "core/backends/simd/simd.h"

#include "core/backends/simd/provider.h"
#include "core/backends/simd/recurrent.h"

namespace opserve::simd {

void RegisterKernels(KernelRegistry& registry) {
  RegisterCastKernels(registry);
  RegisterCopyKernels(registry);
  RegisterIndexingKernels(registry);
  RegisterPointwiseKernels(registry);
  RegisterPoolKernels(registry);
  RegisterQuantizationKernels(registry);
  RegisterRecurrentKernels(registry);
  RegisterReductionKernels(registry);
  RegisterResizeKernels(registry);
}

}  // namespace opserve::simd
