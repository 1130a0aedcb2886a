#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterSortingOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
