#ifndef OPSERVE_CORE_COMPILER_PASSES_PRECISION_RULES_H_
#define OPSERVE_CORE_COMPILER_PASSES_PRECISION_RULES_H_

#include "core/graph/typed_graph.h"

// Which float32 ops and numbers bear a half type: float16 or bfloat16.

namespace opserve {

// Convolutions, matrix products and attention: the ops that a lower precision speeds up.
bool IsProduct(const Problem& problem);

// Whether the node's results stay near its inputs in size, and bear being rounded to `half`.
bool BearsRounding(const TypedNode& node, DType half);

// A value is "fragile" if a half type would change its meaning: it may be too large, or it counts
// something. No op that reads one leaves float32.
bool IsFragile(const Tensor& constant, DType half);
bool HasFragileResult(const Problem& problem, bool reads_fragile, DType half);

// Whether an input is added to the logits of a softmax, where all very low values mean the same.
bool IsMask(const Problem& problem, size_t input);

// The size at which a mask is cut off. It leaves room for the logits that are added.
double MaskLimit(DType half);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_PRECISION_RULES_H_
