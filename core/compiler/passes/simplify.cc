#include "core/compiler/passes/simplify.h"

#include "core/compiler/passes/fold_into_weights.h"
#include "core/compiler/passes/rewrite_rules.h"

namespace opserve {

absl::Status Simplify(TypedGraph& graph, const SimplifyContext& context) {
  Rewriter rewriter(graph, context);
  rewriter.Sweep({ReuseEqualOps(), ContractGatedActivation, ContractHardSigmoid, CancelScales,
                  ContractLayerNorm, ExtendLayerNorm, ContractAttention});
  rewriter.Sweep({ComposeMoves, ReuseEqualOps(), FoldPadIntoConv, SplitForSlices(graph)});
  rewriter.Sweep(
      {PackAttention, MergeProjections, FoldTransposeIntoProduct, HoistOverReshape, PoolForMean});
  ABSL_RETURN_IF_ERROR(FoldIntoWeights(graph, context.allocator));
  rewriter.Sweep({PoolBeforeExpansion, ContractChannelGate, FactorGatedResidual, ContractInterleave,
                  ContractEnlargedConcat, ContractResidualNorm});
  return absl::OkStatus();
}

}  // namespace opserve
