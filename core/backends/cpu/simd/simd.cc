#include "core/backends/cpu/simd/simd.h"

#include "core/backends/cpu/simd/provider.h"

namespace opserve::simd {

void RegisterKernels(KernelRegistry& registry) {
  RegisterAttentionKernels(registry);
  RegisterCastKernels(registry);
  RegisterChannelKernels(registry);
  RegisterCopyKernels(registry);
  RegisterGateKernels(registry);
  RegisterIndexingKernels(registry);
  RegisterNormalizationKernels(registry);
  RegisterPointwiseKernels(registry);
  RegisterPoolKernels(registry);
  RegisterQuantizationKernels(registry);
  RegisterRecurrentKernels(registry);
  RegisterReductionKernels(registry);
  RegisterReorderKernels(registry);
  RegisterResizeKernels(registry);
  RegisterShuffleKernels(registry);
}

}  // namespace opserve::simd
