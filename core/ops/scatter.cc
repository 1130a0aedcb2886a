#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterScatterOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
