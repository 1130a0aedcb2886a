#ifndef OPSERVE_CORE_COMPILER_PASSES_PRECISION_RULES_H_
#define OPSERVE_CORE_COMPILER_PASSES_PRECISION_RULES_H_

#include "core/graph/typed_graph.h"

// Rules for which float32 ops and values may move to a half type: float16 or bfloat16. What an op
// allows is declared on its schema; see OpProperty.

namespace opserve {

// Whether the node's op, attributes, constants and epilogue all allow it to run in `half`.
bool ToleratesHalf(const TypedNode& node, DType half);

// A value needs float32 if a half type would change its meaning: it may be too large, or it holds
// integers that would lose digits. Every op that reads such a value stays in float32.
bool NeedsFloat32(const Tensor& constant, DType half);
bool ResultNeedsFloat32(const SymbolicProblem& problem, bool input_needs_float32, DType half);

// Whether an input is added to the logits of a softmax, where all very low values mean the same.
bool IsMask(const SymbolicProblem& problem, size_t input);

// The magnitude to which a mask is clipped. It leaves room for the logits that are added.
double MaskLimit(DType half);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_PRECISION_RULES_H_
