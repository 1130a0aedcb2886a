#ifndef OPSERVE_CORE_OPS_LISTED_VALUES_H_
#define OPSERVE_CORE_OPS_LISTED_VALUES_H_

#include "core/base/status.h"
#include "core/graph/op_context.h"

namespace opserve {

// Declares the attributes in which Paddle stores a small tensor: its shape, and its elements
// in one of several lists.
OpSchema WithListedValues(OpSchema schema);

// Returns the tensor that those attributes hold, as a constant.
absl::StatusOr<ValueId> ListedValues(OpContext& op, DType dtype);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_LISTED_VALUES_H_
