#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterOps(OpRegistry& registry) {
  for (const auto family : {
           RegisterActivationOps,  RegisterAdapterOps,        RegisterAttentionOps,
           RegisterBoxOps,         RegisterComparisonOps,     RegisterControlFlowOps,
           RegisterConvOps,        RegisterCreationOps,       RegisterDeterminantOps,
           RegisterElementwiseOps, RegisterFourierOps,        RegisterFusedOps,
           RegisterIndexingOps,    RegisterLayerOps,          RegisterMathOps,
           RegisterMatmulOps,      RegisterMovementOps,       RegisterNormalizationOps,
           RegisterPaddingOps,     RegisterPixelBlockOps,     RegisterPoolOps,
           RegisterProgressionOps, RegisterProposalOps,       RegisterQuantizationOps,
           RegisterRecurrentOps,   RegisterReductionOps,      RegisterReshapeOps,
           RegisterResizeOps,      RegisterSamplingOps,       RegisterScatterOps,
           RegisterSelectionOps,   RegisterShuffleOps,        RegisterSimulatedQuantizationOps,
           RegisterSortingOps,     RegisterSuppressionOps,    RegisterTilingOps,
           RegisterVolumeOps,      RegisterAttentionInputOps, RegisterQuantizedProductOps,
           RegisterRandomOps,
       }) {
    ABSL_RETURN_IF_ERROR(family(registry));
  }
  return absl::OkStatus();
}

}  // namespace opserve
