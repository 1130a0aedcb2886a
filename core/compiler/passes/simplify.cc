#include "core/compiler/passes/simplify.h"

#include "core/compiler/passes/fold_into_weights.h"
#include "core/compiler/passes/rewrite_rules.h"

namespace opserve {

absl::Status Simplify(TypedGraph& graph, const SimplifyContext& context) {
  Rewriter rewriter(graph, context);
  rewriter.Sweep({FuseScaledSums, FuseRequantization, FuseQuantizedAdd, CancelRequantization});
  rewriter.Sweep({EliminateCommonSubexpressions(), FuseGatedActivation, FuseHardSigmoid,
                  CancelScales, FuseLayerNorm, FuseLayerNormAffine, FuseRmsNorm,
                  FuseRotaryEmbedding, FuseAttention});
  rewriter.Sweep({MergeReshapesAndTransposes, EliminateCommonSubexpressions(), FoldPadIntoConv,
                  MergeSlicesIntoSplit(graph)});
  rewriter.Sweep({ReadPackedQkv, MergeQkvProjections, FoldTransposeIntoMatmul, HoistOverReshape,
                  ReplaceMeanWithPool});
  ABSL_RETURN_IF_ERROR(FoldIntoWeights(graph, context));
  // Batch norms are in the weights by now.
  rewriter.Sweep({MultiplyRoundedAsBytes});
  rewriter.Sweep({FuseRequantization});
  rewriter.Sweep({HoistPoolOverConv, FuseChannelGate, FactorGatedResidual, FuseInterleave,
                  FuseUpsampleConcat, FuseResidualLayerNorm, ReadKeysInPlace});
  return absl::OkStatus();
}

}  // namespace opserve
