#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterSelectionOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
