#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterAdapterOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
