#ifndef OPSERVE_CORE_FORMATS_PADDLE_BODIES_H_
#define OPSERVE_CORE_FORMATS_PADDLE_BODIES_H_

#include "core/base/status.h"
#include "core/graph/graph_builder.h"

// What both of Paddle's formats need to become the ops `if` and `loop`.

namespace opserve::paddle {

// Declares the inputs of a loop's body: the iteration, the condition, and these.
absl::Status AddLoopInputs(const Strings& state, GraphBuilder& body);

// Finishes `body` as the op's next one, and lists what it reads from outside in the op's `slot`.
// `declared` is the number of inputs that the body has declared.
absl::Status AttachBody(GraphBuilder body, size_t declared, const Strings& outputs,
                        const std::string& slot, OpSpec& op);

}  // namespace opserve::paddle

#endif  // OPSERVE_CORE_FORMATS_PADDLE_BODIES_H_
