#ifndef OPSERVE_CORE_OPS_ELEMENTWISE_H_
#define OPSERVE_CORE_OPS_ELEMENTWISE_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/graph/op_context.h"

namespace opserve {

// A schema with inputs X and Y, output Out and Paddle's `axis`, but no shape rule yet.
OpSchema BinaryOp(std::string name, std::string doc);

// Reshapes the inputs in `slots` to one rank, and returns the shape to which they broadcast.
// Those of lower rank start at dimension `axis`; -1 aligns them at the end.
absl::StatusOr<Dims> AlignInputs(OpContext& op, std::initializer_list<std::string_view> slots,
                                 int64_t axis = -1);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_ELEMENTWISE_H_
