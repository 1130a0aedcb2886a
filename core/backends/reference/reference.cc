#include "core/backends/reference/reference.h"

#include "core/backends/reference/fused.h"
#include "core/backends/reference/provider.h"

namespace opserve::reference {

void RegisterKernels(KernelRegistry& registry) {
  RegisterAttentionKernels(registry);
  RegisterBoxKernels(registry);
  RegisterComparisonKernels(registry);
  RegisterFourierKernels(registry);
  RegisterFusedKernels(registry);
  RegisterImageKernels(registry);
  RegisterIndexingKernels(registry);
  RegisterUnfoldKernels(registry);
  RegisterLinearKernels(registry);
  RegisterMovementKernels(registry);
  RegisterNormalizationKernels(registry);
  RegisterPointwiseKernels(registry);
  RegisterQuantizationKernels(registry);
  RegisterRecurrentKernels(registry);
  RegisterReductionKernels(registry);
  RegisterSamplingKernels(registry);
  RegisterScatterKernels(registry);
  RegisterSortingKernels(registry);
  RegisterTilingKernels(registry);
  RegisterPoolNdKernels(registry);
}

}  // namespace opserve::reference
