#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterOps(OpRegistry& registry) {
  for (const auto family : {
           RegisterActivationOps,   RegisterAdapterOps,       RegisterBoxOps,
           RegisterComparisonOps,   RegisterControlFlowOps,   RegisterConvOps,
           RegisterCreationOps,     RegisterElementwiseOps,   RegisterIndexingOps,
           RegisterLayerOps,        RegisterMathOps,          RegisterMatmulOps,
           RegisterMovementOps,     RegisterNormalizationOps, RegisterPoolOps,
           RegisterQuantizationOps, RegisterRecurrentOps,     RegisterReductionOps,
           RegisterReshapeOps,      RegisterResizeOps,        RegisterSamplingOps,
           RegisterScatterOps,      RegisterSelectionOps,     RegisterShuffleOps,
           RegisterSortingOps,      RegisterSuppressionOps,   RegisterTilingOps,
           RegisterVolumeOps,
       }) {
    ABSL_RETURN_IF_ERROR(family(registry));
  }
  return absl::OkStatus();
}

}  // namespace opserve
