#ifndef OPSERVE_CORE_COMPILER_PASSES_REWRITE_RULES_H_
#define OPSERVE_CORE_COMPILER_PASSES_REWRITE_RULES_H_

#include "core/compiler/passes/rewriter.h"

// The rules of Simplify, by the file that holds them. Each is given the last node of its pattern.

namespace opserve {

// activations.cc
// GELU, swish, hard swish and mish: x times a function of x.
Values FuseGatedActivation(Rewriter& graph, const TypedNode& node);
Values FuseHardSigmoid(Rewriter& graph, const TypedNode& node);
Values CancelScales(Rewriter& graph, const TypedNode& node);

// attention.cc
Values FuseAttention(Rewriter& graph, const TypedNode& node);

// projections.cc
// Makes attention read Q, K and V directly from the one tensor that they are slices of.
Values ReadPackedQkv(Rewriter& graph, const TypedNode& node);
// Computes Q, K and V with one matmul in place of three.
Values MergeQkvProjections(Rewriter& graph, const TypedNode& node);

// keys_and_values.cc
// Makes attention read K and V before they are transposed, or their heads repeated.
Values ReadKeysInPlace(Rewriter& graph, const TypedNode& node);

// quantization.cc
// The cast, the scale and the bias after an integer product become part of it.
Values FuseScaledSums(Rewriter& graph, const TypedNode& node);
// So does a quantisation, with any ReLU or clip before it.
Values FuseRequantization(Rewriter& graph, const TypedNode& node);
Values FuseQuantizedAdd(Rewriter& graph, const TypedNode& node);
// Moves and max pooling between a dequantisation and its inverse work on the bytes.
Values CancelRequantization(Rewriter& graph, const TypedNode& node);

// simulated_quantization.cc
// A float product of activations and weights that were rounded to 8 bits becomes an integer one.
Values MultiplyRoundedAsBytes(Rewriter& graph, const TypedNode& node);

// rotary.cc
Values FuseRotaryEmbedding(Rewriter& graph, const TypedNode& node);

// normalization.cc
Values FuseLayerNorm(Rewriter& graph, const TypedNode& node);
// Also turns a constant factor after the norm into its Scale.
Values FuseRmsNorm(Rewriter& graph, const TypedNode& node);
// Turns a constant factor or offset after a layer norm into its Scale or Bias.
Values FuseLayerNormAffine(Rewriter& graph, const TypedNode& node);
// Fuses an addition before a layer norm, unless it can be the epilogue of another op.
Values FuseResidualLayerNorm(Rewriter& graph, const TypedNode& node);

// data_movement.cc
// Turns a chain of reshapes and transposes into nothing, a view, a shuffle or one transpose.
Values MergeReshapesAndTransposes(Rewriter& graph, const TypedNode& node);
Values FoldTransposeIntoMatmul(Rewriter& graph, const TypedNode& node);
// Moves a pointwise op in front of a reshape, where it can become an epilogue.
Values HoistOverReshape(Rewriter& graph, const TypedNode& node);

// images.cc
Values FoldPadIntoConv(Rewriter& graph, const TypedNode& node);
// A mean over an image's pixels becomes global pooling, which takes any layout.
Values ReplaceMeanWithPool(Rewriter& graph, const TypedNode& node);

// squeeze_excite.cc
// Global average pooling commutes with a 1x1 convolution. If that adds channels, pooling its input
// reads less memory, and lets the convolution take the gate as its epilogue.
Values HoistPoolOverConv(Rewriter& graph, const TypedNode& node);
// Pooling, a 1x1 convolution, an activation and another 1x1 convolution become channel_gate.
Values FuseChannelGate(Rewriter& graph, const TypedNode& node);
// x + x * gate becomes x * (gate + 1).
Values FactorGatedResidual(Rewriter& graph, const TypedNode& node);

// channels.cc
// Slices that partition an image's channels become one split. The rule is valid only for the next
// sweep over `whole`.
Rewriter::Rule MergeSlicesIntoSplit(const TypedGraph& whole);
// A concat, a channel shuffle and any split after it become one copy.
Values FuseInterleave(Rewriter& graph, const TypedNode& node);
// A concat of images that were upsampled by whole factors becomes one copy.
Values FuseUpsampleConcat(Rewriter& graph, const TypedNode& node);

// common_subexpressions.cc
// Computes equal ops on equal inputs once. The rule has state, so make a new one for each sweep.
Rewriter::Rule EliminateCommonSubexpressions();

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_REWRITE_RULES_H_
