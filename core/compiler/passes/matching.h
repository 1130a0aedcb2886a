#ifndef OPSERVE_CORE_COMPILER_PASSES_MATCHING_H_
#define OPSERVE_CORE_COMPILER_PASSES_MATCHING_H_

#include <optional>

#include "core/compiler/passes/rewriter.h"

// Pieces of patterns that several rules share.

namespace opserve {

// Whether `node` is a pointwise op of this kind. It may be null.
bool IsStep(const TypedNode* node, Pointwise::Kind kind);

// Whether `node` is an op that pointwise ops can be fused into. It may be null.
bool TakesEpilogue(const TypedNode* node);

// scale * x + bias
struct Scaled {
  ValueId x;
  double scale = 1;
  double bias = 0;
};

// Matches a node that computes scale * x + bias on a float tensor, with finite constants. `node`
// may be null.
std::optional<Scaled> AsScaled(const Rewriter& graph, const TypedNode* node);

// Both look back through a chain of such nodes that nothing else reads, and combine them.
// PeelFactors stops at a node that has a bias.
Scaled PeelScaled(const Rewriter& graph, ValueId id);
Scaled PeelFactors(const Rewriter& graph, ValueId id);

// Looks back through reshapes that nothing else reads.
ValueId PeelReshapes(const Rewriter& graph, ValueId id);

// Whether `value` equals `expected`, within the rounding error of `dtype`.
bool IsNear(double value, double expected, DType dtype);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_MATCHING_H_
