// Rules for squeeze-and-excite blocks, which scale an image's channels by a gate computed from
// their means.

#include <algorithm>

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/rewrite_rules.h"
#include "core/ops/fused.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

// Whether the node is a 1x1 convolution without groups, stride or padding.
bool IsPointwiseConv(const TypedNode* node) {
  if (node == nullptr || !IsOp(*node, "conv2d")) return false;
  const SymbolicProblem& conv = node->problem;
  const auto keeps_size = [&](size_t axis) {
    return AlwaysEqual(conv.input().shape[axis], conv.output().shape[axis]);
  };
  return conv.attrs.Int("groups") == 1 && ProductAfter(conv.input(1).shape, 1) == 1 &&
         keeps_size(2) && keeps_size(3) && conv.attrs.SizeList("paddings") == Dims(4, 0);
}

bool IsGlobalAverage(const TypedNode* node) {
  if (node == nullptr || !IsOp(*node, "pool2d")) return false;
  const SymbolicProblem& pool = node->problem;
  return pool.attrs.Bool("adaptive") && pool.attrs.String("pooling_type") == "avg" &&
         ProductAfter(pool.output().shape, 1) == 1;
}

ValueId BiasOf(Rewriter& graph, const TypedNode& conv) {
  const SymbolicType& output = conv.problem.output();
  return conv.inputs.size() > 2 ? conv.inputs[2]
                                : graph.Fill(output.WithShape({output.shape[1]}), 0);
}

}  // namespace

Values HoistPoolOverConv(Rewriter& graph, const TypedNode& node) {
  const TypedNode* const conv = IsGlobalAverage(&node) ? graph.Producer(node.inputs[0]) : nullptr;
  if (!IsPointwiseConv(conv) || conv->problem.input().shape[1] >= node.problem.input().shape[1]) {
    return {};
  }
  Values inputs = conv->inputs;
  inputs[0] = graph.Emit("pool2d", {inputs[0]}, node.problem.attrs);
  return {graph.Emit("conv2d", inputs, conv->problem.attrs)};
}

Values FuseChannelGate(Rewriter& graph, const TypedNode& node) {
  if (!IsPointwiseConv(&node) || !AlwaysEqual(ProductAfter(node.problem.output().shape, 1), 1))
    return {};
  const TypedNode* const activation = graph.SoleProducer(node.inputs[0]);
  if (activation == nullptr || !activation->problem.pointwise) return {};
  const Pointwise& step = activation->problem.epilogue[0];
  const auto* const known = std::ranges::find_if(kGateActivations, [&](const auto& entry) {
    return step.kind == entry.second.kind && step.beta == entry.second.beta &&
           IsNear(step.alpha, entry.second.alpha, node.problem.dtype());
  });
  const TypedNode* const squeeze = graph.SoleProducer(activation->inputs[0]);
  if (known == kGateActivations.end() || !IsPointwiseConv(squeeze) ||
      squeeze->problem.input().shape != node.problem.output().shape) {
    return {};
  }
  ValueId x = squeeze->inputs[0];
  if (const TypedNode* pool = graph.SoleProducer(x); IsGlobalAverage(pool)) x = pool->inputs[0];
  return {graph.Emit(
      "channel_gate",
      {x, squeeze->inputs[1], BiasOf(graph, *squeeze), node.inputs[1], BiasOf(graph, node)},
      {{"activation", std::string(known->first)}})};
}

Values FactorGatedResidual(Rewriter& graph, const TypedNode& node) {
  if (!IsStep(&node, Kind::kAdd) || !IsFloat(node.problem.dtype())) return {};
  for (size_t side = 0; side < 2; ++side) {
    const ValueId x = node.inputs[side];
    const TypedNode* const product = graph.SoleProducer(node.inputs[1 - side]);
    if (!IsStep(product, Kind::kMul) || std::ranges::count(product->inputs, x) != 1) continue;
    const ValueId gate = product->inputs[product->inputs[0] == x ? 1 : 0];
    // Only after a sigmoid: with a factor near -1, adding 1 would lose precision.
    const TypedNode* const source = graph.Producer(gate);
    if (!IsStep(source, Kind::kSigmoid) && !IsStep(source, Kind::kHardSigmoid)) continue;
    return {graph.Emit("elementwise_mul", {x, graph.Emit("scale", {gate}, {{"bias", 1.0}})})};
  }
  return {};
}

}  // namespace opserve
