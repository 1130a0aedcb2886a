#ifndef OPSERVE_CORE_OPS_PROPOSALS_H_
#define OPSERVE_CORE_OPS_PROPOSALS_H_

#include "core/base/status.h"
#include "core/graph/op_registry.h"

namespace opserve {

// The ops between the stages of a two-stage detector.
absl::Status RegisterProposalOps(OpRegistry& registry);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_PROPOSALS_H_
