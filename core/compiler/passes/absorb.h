#ifndef OPSERVE_CORE_COMPILER_PASSES_ABSORB_H_
#define OPSERVE_CORE_COMPILER_PASSES_ABSORB_H_

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Rewrites `producer` to apply `step` to its result too, or returns false and leaves it as it is.
// A binary step's `operand` is its position among the inputs of `consumer`.
using Absorber = absl::FunctionRef<absl::StatusOr<bool>(TypedNode& producer, Pointwise step,
                                                        const TypedNode& consumer)>;

// Tries to merge each pointwise op into the op that produces its input, provided that nothing else
// reads that input.
absl::Status AbsorbPointwiseOps(TypedGraph& graph, Absorber absorb);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_ABSORB_H_
