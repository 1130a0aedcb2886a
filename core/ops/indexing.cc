#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterIndexingOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
