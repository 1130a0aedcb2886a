#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterMathOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
