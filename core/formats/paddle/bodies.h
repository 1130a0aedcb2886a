#ifndef OPSERVE_CORE_FORMATS_PADDLE_BODIES_H_
#define OPSERVE_CORE_FORMATS_PADDLE_BODIES_H_

#include "core/base/status.h"
#include "core/graph/graph_builder.h"

// Helpers that both Paddle importers use to build the ops `if` and `loop`.

namespace opserve::paddle {

// Declares the inputs of a loop's body: the iteration, the condition, and then `state`.
absl::Status AddLoopInputs(const Strings& state, GraphBuilder& body);

// Finishes `body` and appends it to the op's bodies. The outer variables that it reads become the
// op's inputs in `slot`. `declared` is the number of inputs that the body has declared itself.
absl::Status AttachBody(GraphBuilder body, size_t declared, const Strings& outputs,
                        const std::string& slot, OpSpec& op);

}  // namespace opserve::paddle

#endif  // OPSERVE_CORE_FORMATS_PADDLE_BODIES_H_
