#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterTilingOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
