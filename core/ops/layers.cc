#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterLayerOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
