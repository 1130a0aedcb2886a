#ifndef OPSERVE_CORE_COMPILER_PASSES_MATCHING_H_
#define OPSERVE_CORE_COMPILER_PASSES_MATCHING_H_

#include <optional>

#include "core/compiler/passes/rewriter.h"

// Pieces of patterns that several rules share.

namespace opserve {

// Whether `node` is a pointwise op of this kind. It may be null.
bool IsStep(const TypedNode* node, Pointwise::Kind kind);

// Whether `node` is of the ops that pointwise ones fuse into. It may be null.
bool TakesEpilogue(const TypedNode* node);

// scale * x + bias
struct Scaled {
  ValueId x;
  double scale = 1;
  double bias = 0;
};

// Set if the node, which may be null, is arithmetic on a float tensor and a finite constant.
std::optional<Scaled> AsScaled(const Rewriter& graph, const TypedNode* node);

// Looks back through such nodes, and through those without a bias, while nothing else reads them.
Scaled PeelScaled(const Rewriter& graph, ValueId id);
Scaled PeelFactors(const Rewriter& graph, ValueId id);

// Looks back through reshapes that nothing else reads.
ValueId PeelReshapes(const Rewriter& graph, ValueId id);

// Whether a constant of this dtype is `expected`, but for rounding.
bool IsNear(double value, double expected, DType dtype);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_MATCHING_H_
