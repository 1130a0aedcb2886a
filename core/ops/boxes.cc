#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterBoxOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
