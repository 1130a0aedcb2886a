#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterReductionOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
