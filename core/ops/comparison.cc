#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterComparisonOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
