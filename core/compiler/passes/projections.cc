// Rules for the matmuls that produce an attention's Q, K and V.

#include <algorithm>

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/rewrite_rules.h"
#include "core/compiler/passes/strided_view.h"

namespace opserve {
namespace {

constexpr int64_t kParts = 3;

bool IsSelfAttention(const TypedNode& node) {
  const SymbolicProblem& problem = node.problem;
  const auto is_like_q = [&](size_t input) {
    return std::ranges::equal(problem.input(0).shape, problem.input(input).shape, AlwaysEqual);
  };
  return IsOp(node, "attention") && problem.Find("K") >= 0 &&
         problem.attrs.Find("kv_order") == nullptr && is_like_q(1) && is_like_q(2);
}

Values EmitPacked(Rewriter& graph, const TypedNode& node, ValueId packed) {
  Dims shape = node.problem.input().shape;
  shape.insert(shape.begin() + 2, kParts);
  Values inputs = {graph.Reshape(packed, shape), kNoValue, kNoValue};
  for (const char* slot : {"Mask", "Keep", "Lengths"}) {
    const int at = node.problem.Find(slot);
    inputs.push_back(at < 0 ? kNoValue : node.inputs[at]);
  }
  return {graph.Emit("attention", inputs, node.problem.attrs)};
}

// x W + bias, with constant weights.
struct Projection {
  const TypedNode* matmul = nullptr;
  ValueId bias = kNoValue;
};

std::optional<Projection> AsProjection(const Rewriter& graph, ValueId id, Dim width) {
  Projection projection;
  id = PeelReshapes(graph, id);
  if (const TypedNode* add = graph.SoleProducer(id); IsStep(add, Pointwise::Kind::kAdd)) {
    const size_t side = graph.ConstantOf(add->inputs[0]) ? 0 : 1;
    const SymbolicType& bias = add->problem.input(side);
    if (!graph.ConstantOf(add->inputs[side]) || bias.rank() == 0 || bias.shape.back() != width ||
        bias.elements() != width || add->problem.input(1 - side).shape != graph.ShapeOf(id)) {
      return {};
    }
    projection.bias = add->inputs[side];
    id = PeelReshapes(graph, add->inputs[1 - side]);
  }
  projection.matmul = graph.SoleProducer(id, "matmul_v2");
  if (projection.matmul == nullptr) return {};
  const SymbolicProblem& problem = projection.matmul->problem;
  const SymbolicType& weights = problem.input(1);
  if (!problem.inputs[1].constant || problem.attrs.Bool("trans_x") ||
      problem.output().shape.back() != width ||
      ProductBefore(weights.shape, weights.rank() - 2) != 1) {
    return {};
  }
  return projection;
}

}  // namespace

Values ReadPackedQkv(Rewriter& graph, const TypedNode& node) {
  if (!IsSelfAttention(node)) return {};
  const Dims& shape = node.problem.input().shape;
  const Dim rows = shape[0] * shape[1];
  const Dim width = shape[2] * shape[3];
  ValueId packed = kNoValue;
  for (int64_t part = 0; part < kParts; ++part) {
    const std::vector<const TypedNode*> moves = MovementOpsBefore(graph, node.inputs[part], true);
    if (moves.empty() || (part > 0 && moves[0]->inputs[0] != packed)) return {};
    packed = moves[0]->inputs[0];
    if (!AlwaysEqual(graph.Type(packed).elements(), rows * kParts * width) ||
        ViewThrough(moves, node.inputs[part]) !=
            StridedView(part * width, {rows, width}, {kParts * width, 1})) {
      return {};
    }
  }
  return EmitPacked(graph, node, packed);
}

Values MergeQkvProjections(Rewriter& graph, const TypedNode& node) {
  if (!IsSelfAttention(node)) return {};
  const SymbolicType row =
      node.problem.input().WithShape({ProductAfter(node.problem.input().shape, 1)});
  const TypedNode* first = nullptr;
  Values weights;
  Values biases;
  for (int64_t part = 0; part < kParts; ++part) {
    const std::optional<Projection> found = AsProjection(graph, node.inputs[part], row.shape[0]);
    if (!found) return {};
    const TypedNode& matmul = *found->matmul;
    if (first == nullptr) first = &matmul;
    if (matmul.inputs[0] != first->inputs[0] ||
        matmul.problem.attrs.Bool("trans_y") != first->problem.attrs.Bool("trans_y")) {
      return {};
    }
    weights.push_back(matmul.inputs[1]);
    biases.push_back(found->bias);
  }
  const Attributes& attrs = first->problem.attrs;
  const ValueId merged = graph.Emit("concat", weights, {{"axis", attrs.Bool("trans_y") ? -2 : -1}});
  ValueId packed = graph.Emit("matmul_v2", {first->inputs[0], merged}, attrs);
  if (biases != Values(kParts, kNoValue)) {
    for (ValueId& bias : biases) {
      bias = bias == kNoValue ? graph.Fill(row, 0) : graph.Reshape(bias, row.shape);
    }
    packed = graph.Emit("elementwise_add", {packed, graph.Emit("concat", biases)});
  }
  return EmitPacked(graph, node, packed);
}

}  // namespace opserve
