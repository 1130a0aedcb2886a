#ifndef OPSERVE_CORE_COMPILER_PASSES_REWRITE_RULES_H_
#define OPSERVE_CORE_COMPILER_PASSES_REWRITE_RULES_H_

#include "core/compiler/passes/rewriter.h"

// The rules of Simplify, by the file that holds them. Each is given the last node of its pattern.

namespace opserve {

// activations.cc
// GELU, swish, hard swish and mish: x times a function of x.
Values ContractGatedActivation(Rewriter& graph, const TypedNode& node);
Values ContractHardSigmoid(Rewriter& graph, const TypedNode& node);
Values CancelScales(Rewriter& graph, const TypedNode& node);

// attention.cc
Values ContractAttention(Rewriter& graph, const TypedNode& node);

// projections.cc
// Reads Q, K and V from the one tensor that they were cut from.
Values PackAttention(Rewriter& graph, const TypedNode& node);
// Makes Q, K and V with one product.
Values MergeProjections(Rewriter& graph, const TypedNode& node);

// normalization.cc
Values ContractLayerNorm(Rewriter& graph, const TypedNode& node);
// Takes in the factors and offsets that follow a layer norm.
Values ExtendLayerNorm(Rewriter& graph, const TypedNode& node);
// Takes in a sum that is no other op's epilogue.
Values ContractResidualNorm(Rewriter& graph, const TypedNode& node);

// moves.cc
// Turns a chain of reshapes and transposes into nothing, a view, a shuffle or one transpose.
Values ComposeMoves(Rewriter& graph, const TypedNode& node);
Values FoldTransposeIntoProduct(Rewriter& graph, const TypedNode& node);
// Moves a pointwise op in front of a reshape, where it can become an epilogue.
Values HoistOverReshape(Rewriter& graph, const TypedNode& node);

// images.cc
Values FoldPadIntoConv(Rewriter& graph, const TypedNode& node);
// A mean over an image's pixels becomes global pooling, which takes any layout.
Values PoolForMean(Rewriter& graph, const TypedNode& node);

// gates.cc
// The mean commutes with a 1x1 convolution, whose input is the less to read. That also frees the
// convolution to take the gate as its epilogue.
Values PoolBeforeExpansion(Rewriter& graph, const TypedNode& node);
Values ContractChannelGate(Rewriter& graph, const TypedNode& node);
// x + x * gate becomes x * (gate + 1).
Values FactorGatedResidual(Rewriter& graph, const TypedNode& node);

// channels.cc
// Slices that share out an image's channels become one split. The rule serves the next sweep.
Rewriter::Rule SplitForSlices(const TypedGraph& whole);
Values ContractInterleave(Rewriter& graph, const TypedNode& node);
Values ContractEnlargedConcat(Rewriter& graph, const TypedNode& node);

// reuse.cc
// Computes equal ops on equal inputs once. The rule serves one sweep.
Rewriter::Rule ReuseEqualOps();

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_REWRITE_RULES_H_
