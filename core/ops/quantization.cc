#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterQuantizationOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
