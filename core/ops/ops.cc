#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterOps(OpRegistry& registry) {
  for (const auto family : {
           RegisterActivationOps,
           RegisterConvOps,
           RegisterCreationOps,
           RegisterElementwiseOps,
           RegisterMatmulOps,
           RegisterMovementOps,
           RegisterNormalizationOps,
           RegisterPoolOps,
           RegisterReshapeOps,
           RegisterResizeOps,
           RegisterShuffleOps,
       }) {
    ABSL_RETURN_IF_ERROR(family(registry));
  }
  return absl::OkStatus();
}

}  // namespace opserve
