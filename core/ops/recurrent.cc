#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterRecurrentOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
