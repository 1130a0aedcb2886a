#ifndef OPSERVE_CORE_OPS_OPS_H_
#define OPSERVE_CORE_OPS_OPS_H_

#include "core/base/status.h"
#include "core/graph/op_registry.h"

namespace opserve {

// Registers every built-in op.
absl::Status RegisterOps(OpRegistry& registry);

// Each of these registers the ops of one source file.
absl::Status RegisterActivationOps(OpRegistry& registry);
absl::Status RegisterAdapterOps(OpRegistry& registry);
absl::Status RegisterAttentionInputOps(OpRegistry& registry);
absl::Status RegisterAttentionOps(OpRegistry& registry);
absl::Status RegisterBoxOps(OpRegistry& registry);
absl::Status RegisterComparisonOps(OpRegistry& registry);
absl::Status RegisterControlFlowOps(OpRegistry& registry);
absl::Status RegisterConvOps(OpRegistry& registry);
absl::Status RegisterCreationOps(OpRegistry& registry);
absl::Status RegisterDeterminantOps(OpRegistry& registry);
absl::Status RegisterElementwiseOps(OpRegistry& registry);
absl::Status RegisterFourierOps(OpRegistry& registry);
absl::Status RegisterFusedOps(OpRegistry& registry);
absl::Status RegisterIndexingOps(OpRegistry& registry);
absl::Status RegisterLayerOps(OpRegistry& registry);
absl::Status RegisterMathOps(OpRegistry& registry);
absl::Status RegisterMatmulOps(OpRegistry& registry);
absl::Status RegisterMovementOps(OpRegistry& registry);
absl::Status RegisterNormalizationOps(OpRegistry& registry);
absl::Status RegisterPaddingOps(OpRegistry& registry);
absl::Status RegisterPixelBlockOps(OpRegistry& registry);
absl::Status RegisterPoolOps(OpRegistry& registry);
absl::Status RegisterProgressionOps(OpRegistry& registry);
absl::Status RegisterProposalOps(OpRegistry& registry);
absl::Status RegisterQuantizationOps(OpRegistry& registry);
absl::Status RegisterQuantizedProductOps(OpRegistry& registry);
absl::Status RegisterRandomOps(OpRegistry& registry);
absl::Status RegisterRecurrentOps(OpRegistry& registry);
absl::Status RegisterReductionOps(OpRegistry& registry);
absl::Status RegisterReshapeOps(OpRegistry& registry);
absl::Status RegisterResizeOps(OpRegistry& registry);
absl::Status RegisterSamplingOps(OpRegistry& registry);
absl::Status RegisterScatterOps(OpRegistry& registry);
absl::Status RegisterSelectionOps(OpRegistry& registry);
absl::Status RegisterShuffleOps(OpRegistry& registry);
absl::Status RegisterSimulatedQuantizationOps(OpRegistry& registry);
absl::Status RegisterSortingOps(OpRegistry& registry);
absl::Status RegisterSuppressionOps(OpRegistry& registry);
absl::Status RegisterTilingOps(OpRegistry& registry);
absl::Status RegisterVolumeOps(OpRegistry& registry);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_OPS_H_
