// Rules that fuse layer norm and RMS norm, and the ops around it.

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/rewrite_rules.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

bool IsPower(const TypedNode* node, double exponent) {
  return IsStep(node, Kind::kPower) && node->problem.epilogue[0].alpha == exponent;
}

// If `id` is sqrt(v), returns v. Otherwise returns kNoValue.
ValueId SqrtInput(const Rewriter& graph, ValueId id) {
  const TypedNode* const node = graph.SoleProducer(id);
  return IsStep(node, Kind::kSqrt) || IsPower(node, 0.5) ? node->inputs[0] : kNoValue;
}

// If `id` is 1 / sqrt(v), returns v. Otherwise returns kNoValue.
ValueId RsqrtInput(const Rewriter& graph, ValueId id) {
  const TypedNode* const node = graph.SoleProducer(id);
  if (IsPower(node, -0.5)) return node->inputs[0];
  if (IsStep(node, Kind::kReciprocal)) return SqrtInput(graph, node->inputs[0]);
  const bool inverts = IsStep(node, Kind::kDiv) && graph.ScalarOf(node->inputs[0]) == 1;
  return inverts ? SqrtInput(graph, node->inputs[1]) : kNoValue;
}

// If `id` is a mean over the last axes of a tensor, with those axes kept, returns its node.
const TypedNode* TrailingMean(const Rewriter& graph, ValueId id) {
  const TypedNode* const node = graph.SoleProducer(PeelReshapes(graph, id), "reduce_mean");
  if (node == nullptr) return nullptr;
  const Ints& axes = node->problem.attrs.IntList("dim");
  Dims kept = node->problem.input().shape;
  std::fill(kept.begin() + axes.front(), kept.end(), 1);
  return axes.back() + 1 == std::ssize(kept) && graph.ShapeOf(id) == kept ? node : nullptr;
}

bool IsSquareOf(const TypedNode* node, ValueId x) {
  return (IsPower(node, 2) && node->inputs == Values{x}) ||
         (IsStep(node, Kind::kMul) && node->inputs == Values{x, x});
}

Values MatchRmsNorm(Rewriter& graph, ValueId x, ValueId radicand) {
  if (radicand == kNoValue) return {};
  const Scaled sum = PeelScaled(graph, radicand);
  const TypedNode* const mean = TrailingMean(graph, sum.x);
  if (mean == nullptr || sum.scale != 1 || mean->problem.attrs.IntList("dim").size() != 1 ||
      !IsSquareOf(graph.SoleProducer(mean->inputs[0]), x)) {
    return {};
  }
  return {graph.Emit("rms_norm", {x}, {{"epsilon", sum.bias}})};
}

// Matches x / sqrt(radicand) however it is written, and gives both to `match`.
Values MatchDivisionByRoot(Rewriter& graph, const TypedNode& node,
                           Values (*match)(Rewriter&, ValueId x, ValueId radicand)) {
  const Values& in = node.inputs;
  if (IsStep(&node, Kind::kDiv)) return match(graph, in[0], SqrtInput(graph, in[1]));
  if (!IsStep(&node, Kind::kMul)) return {};
  Values result = match(graph, in[0], RsqrtInput(graph, in[1]));
  return result.empty() ? match(graph, in[1], RsqrtInput(graph, in[0])) : result;
}

Values MatchLayerNorm(Rewriter& graph, ValueId centred, ValueId radicand) {
  const TypedNode* const difference = graph.Producer(centred);
  if (radicand == kNoValue || !IsStep(difference, Kind::kSub)) return {};
  const ValueId x = difference->inputs[0];
  const Scaled variance = PeelScaled(graph, radicand);
  const TypedNode* const mean = TrailingMean(graph, difference->inputs[1]);
  const TypedNode* const mean_square = TrailingMean(graph, variance.x);
  if (mean == nullptr || mean_square == nullptr || mean->inputs[0] != x || variance.scale != 1) {
    return {};
  }
  const Ints& axes = mean->problem.attrs.IntList("dim");
  const TypedNode* const square = graph.SoleProducer(mean_square->inputs[0]);
  if (!IsSquareOf(square, centred) || mean_square->problem.attrs.IntList("dim") != axes ||
      graph.Uses(centred) != 1 + std::ssize(square->inputs)) {
    return {};
  }
  return {
      graph.Emit("layer_norm", {x}, {{"begin_norm_axis", axes[0]}, {"epsilon", variance.bias}})};
}

}  // namespace

Values FuseLayerNorm(Rewriter& graph, const TypedNode& node) {
  return MatchDivisionByRoot(graph, node, MatchLayerNorm);
}

Values FuseRmsNorm(Rewriter& graph, const TypedNode& node) {
  if (IsStep(&node, Kind::kMul)) {
    const size_t side = graph.ConstantOf(node.inputs[0]) ? 1 : 0;
    const TypedNode* const norm = graph.SoleProducer(node.inputs[side], "rms_norm");
    const ValueId scale = node.inputs[1 - side];
    if (norm != nullptr && norm->inputs.size() == 1 && graph.ConstantOf(scale)) {
      const Dims& shape = norm->problem.output().shape;
      const Dims last = {shape.back()};
      if (graph.ShapeOf(scale) != PadToRank(last, shape.size())) return {};
      return {graph.Emit("rms_norm", {norm->inputs[0], graph.Reshape(scale, last)},
                         norm->problem.attrs)};
    }
  }
  return MatchDivisionByRoot(graph, node, MatchRmsNorm);
}

Values FuseLayerNormAffine(Rewriter& graph, const TypedNode& node) {
  const bool scales = IsStep(&node, Kind::kMul);
  if (!scales && !IsStep(&node, Kind::kAdd)) return {};
  const size_t side = graph.ConstantOf(node.inputs[0]) ? 1 : 0;
  const TypedNode* const norm = graph.SoleProducer(node.inputs[side], "layer_norm");
  const ValueId operand = node.inputs[1 - side];
  if (norm == nullptr || !graph.ConstantOf(operand) || norm->problem.Find("Bias") >= 0) return {};
  const bool has_scale = norm->problem.Find("Scale") >= 0;
  const Dims& shape = norm->problem.output().shape;
  const Dims normalized(shape.begin() + norm->problem.attrs.Int("begin_norm_axis"), shape.end());
  if ((scales && has_scale) || graph.ShapeOf(operand) != PadToRank(normalized, shape.size())) {
    return {};
  }
  Values inputs = {norm->inputs[0], has_scale ? norm->inputs[1] : kNoValue, kNoValue};
  inputs[scales ? 1 : 2] = graph.Reshape(operand, {Product(normalized)});
  return {graph.Emit("layer_norm", inputs, norm->problem.attrs)};
}

Values FuseResidualLayerNorm(Rewriter& graph, const TypedNode& node) {
  const TypedNode* const sum =
      IsOp(node, "layer_norm") ? graph.SoleProducer(node.inputs[0]) : nullptr;
  if (!IsStep(sum, Kind::kAdd)) return {};
  for (const ValueId term : sum->inputs) {
    if (TakesEpilogue(graph.SoleProducer(term))) return {};
  }
  Values inputs = sum->inputs;
  for (const char* slot : {"Scale", "Bias"}) {
    const int at = node.problem.Find(slot);
    inputs.push_back(at < 0 ? kNoValue
                            : graph.Reshape(node.inputs[at], {node.problem.input(at).elements()}));
  }
  return {graph.Emit("residual_layer_norm", inputs, node.problem.attrs)};
}

}  // namespace opserve
