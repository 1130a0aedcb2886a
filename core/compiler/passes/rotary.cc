// Fuses x * cos + concat(-b, a) * sin, where a and b are the halves of x's last axis.

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/rewrite_rules.h"
#include "core/compiler/passes/strided_view.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

constexpr int64_t kLastAxis = 3;

// If `id` is this half of a tensor, returns the tensor. Otherwise returns kNoValue.
ValueId WholeOf(const Rewriter& graph, ValueId id, int64_t half) {
  const TypedNode* const slice = graph.Producer(id);
  const std::optional<Box> box = slice == nullptr ? std::nullopt : BoxOf(*slice, id);
  if (!box) return kNoValue;
  Dims whole = graph.ShapeOf(id);
  const Dims firsts = {0, 0, 0, whole.back() * half};
  const bool keeps_shape = box->sizes == whole;
  whole.back() *= 2;
  return keeps_shape && box->firsts == firsts && slice->problem.input().shape == whole
             ? slice->inputs[0]
             : kNoValue;
}

// If `id` is concat(-b, a), returns x. Otherwise returns kNoValue.
ValueId RotatedInput(const Rewriter& graph, ValueId id) {
  const TypedNode* const concat = graph.SoleProducer(id, "concat");
  if (concat == nullptr || concat->inputs.size() != 2 || graph.Type(id).rank() != kLastAxis + 1 ||
      concat->problem.attrs.Int("axis") != kLastAxis) {
    return kNoValue;
  }
  const Scaled negated = PeelFactors(graph, concat->inputs[0]);
  const ValueId x = WholeOf(graph, concat->inputs[1], 0);
  return negated.scale == -1 && WholeOf(graph, negated.x, 1) == x ? x : kNoValue;
}

Values EmitRotary(Rewriter& graph, Values inputs) {
  // In front of the transpose that splits the heads, it lets attention cancel that transpose.
  const TypedNode* const move = graph.Producer(inputs[0], "transpose2");
  const Ints swap = {0, 2, 1, kLastAxis};
  if (move == nullptr || move->problem.attrs.IntList("axis") != swap) {
    return {graph.Emit("rotary_embedding", inputs)};
  }
  inputs = {move->inputs[0], graph.Transpose(inputs[1], swap), graph.Transpose(inputs[2], swap)};
  return {graph.Transpose(graph.Emit("rotary_embedding", inputs), swap)};
}

}  // namespace

Values FuseRotaryEmbedding(Rewriter& graph, const TypedNode& node) {
  if (!IsStep(&node, Kind::kAdd)) return {};
  for (size_t term = 0; term < 2; ++term) {
    const TypedNode* const plain = graph.SoleProducer(node.inputs[term]);
    const TypedNode* const turned = graph.SoleProducer(node.inputs[1 - term]);
    if (!IsStep(plain, Kind::kMul) || !IsStep(turned, Kind::kMul)) return {};
    for (size_t side = 0; side < 2; ++side) {
      const ValueId x = RotatedInput(graph, turned->inputs[side]);
      if (x == kNoValue || (plain->inputs[0] != x && plain->inputs[1] != x)) continue;
      const ValueId cos = plain->inputs[plain->inputs[0] == x ? 1 : 0];
      return EmitRotary(graph, {x, cos, turned->inputs[1 - side]});
    }
  }
  return {};
}

}  // namespace opserve
