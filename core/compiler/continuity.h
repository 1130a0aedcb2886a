#ifndef OPSERVE_CORE_COMPILER_CONTINUITY_H_
#define OPSERVE_CORE_COMPILER_CONTINUITY_H_

#include "core/base/status.h"
#include "core/graph/graph.h"

namespace opserve {

// An error budget makes sense only if a small error in a product is a small error in the outputs.
// Returns INVALID_ARGUMENT if an output follows from a product through a decision, such as an
// argmax or a suppression of boxes.
absl::Status CheckOutputsAreContinuous(const Graph& graph);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_CONTINUITY_H_
