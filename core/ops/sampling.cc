#include "core/ops/ops.h"

namespace opserve {

absl::Status RegisterSamplingOps(OpRegistry& registry) { return registry.AddAll({}); }

}  // namespace opserve
