#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterVolumeOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
