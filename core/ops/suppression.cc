#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterSuppressionOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
