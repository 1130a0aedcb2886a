// Rules for reshapes and transposes. A "move" is either of the two.

#include <algorithm>
#include <numeric>

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/rewrite_rules.h"
#include "core/compiler/passes/strided_view.h"
#include "core/ops/channels_last.h"

namespace opserve {
namespace {

using Moves = std::span<const TypedNode* const>;

bool Copies(const TypedNode* move) { return !move->view; }
bool Transposes(const TypedNode* move) { return IsOp(*move, "transpose2"); }

Values AsShuffle(Rewriter& graph, ValueId source, const StridedView& view) {
  const Dims shape = graph.ShapeOf(source);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Dim inner = ProductAfter(shape, axis);
    for (const auto [group, stride] : view.loops()) {
      if (!AlwaysEqual(group * stride, shape[axis] * inner) || !group.is_constant() ||
          !ExactQuotient(shape[axis], group)) {
        continue;
      }
      const StridedView shuffled(0, {ProductBefore(shape, axis), shape[axis] / group, group, inner},
                                 {shape[axis] * inner, inner, stride, 1});
      if (view != shuffled) continue;
      return {graph.Emit("shuffle", {source}, {{"axis", axis}, {"group", group.Pin()}})};
    }
  }
  return {};
}

// Matches a conversion between an image and the sequence of its pixels. In the channels-last layout
// the two have the same bytes, so nothing has to be copied.
Values AsChangeOfFormat(Rewriter& graph, ValueId source, const Dims& result,
                        const StridedView& view) {
  if (!IsFloat(graph.Type(source).dtype)) return {};
  const Dims from = graph.ShapeOf(source);
  const StridedView whole = StridedView::Whole(Product(from));
  if (from.size() == 4 && result.size() == 3 && view == whole.Transposed(from, kNchwToNhwc)) {
    return {graph.Reshape(graph.Transpose(source, {0, 2, 3, 1}), result)};
  }
  if (from.size() != 3 || result.size() != 4) return {};
  const Dims pixels = Permute(result, kNchwToNhwc);
  if (view != whole.Transposed(pixels, kNhwcToNchw)) return {};
  return {graph.Transpose(graph.Reshape(source, pixels), {0, 3, 1, 2})};
}

Values AsOneTranspose(Rewriter& graph, ValueId source, const Dims& result,
                      const StridedView& view) {
  StridedView::Loops stored = view.loops();
  std::ranges::stable_sort(stored, [](auto a, auto b) { return a.stride > b.stride; });
  Dims shape;
  for (const StridedView::Loop loop : stored) shape.push_back(loop.size);
  Ints order;
  for (const StridedView::Loop loop : view.loops()) {
    order.push_back(std::ranges::find(stored, loop) - stored.begin());
  }
  return {graph.Reshape(graph.Transpose(graph.Reshape(source, shape), order), result)};
}

Values Compose(Rewriter& graph, Moves moves) {
  const TypedNode& last = *moves.back();
  const auto transposes = std::ranges::count_if(moves, Transposes);
  const auto copies = std::ranges::count_if(moves, Copies);
  if (copies == 0 && transposes < 2) return {};
  const std::optional<StridedView> view = ViewThrough(moves, last.outputs[0]);
  if (!view) return {};
  const ValueId source = moves[0]->inputs[0];
  const Dims& result = last.problem.output().shape;
  if (view->loops().size() <= 1) return {graph.Reshape(source, result)};
  const bool shared = std::ranges::any_of(
      moves.subspan(1), [&](const TypedNode* move) { return graph.Uses(move->inputs[0]) != 1; });
  // A transpose that is a view costs nothing if the layouts suit it.
  if (shared || copies != transposes) return {};
  Values cheaper = moves.size() > 2 && result == graph.ShapeOf(source)
                       ? AsShuffle(graph, source, *view)
                       : AsChangeOfFormat(graph, source, result, *view);
  if (cheaper.empty() && copies > 1) return AsOneTranspose(graph, source, result, *view);
  return cheaper;
}

bool SwapsLastTwo(Ints order) {
  if (order.size() < 2) return false;
  std::swap(order[order.size() - 2], order.back());
  return std::ranges::is_sorted(order);
}

// Returns the shape that `operand` needs to broadcast to `to` in the way that it now broadcasts to
// `from`.
std::optional<Dims> ReshapedBroadcastShape(const Dims& operand, const Dims& from, const Dims& to) {
  const auto dimensions = StridedView(0, from, BroadcastStrides(operand)).ByDimension(to);
  if (!dimensions) return {};
  Dims shape;
  for (const StridedView::Loops& loops : *dimensions) {
    if (loops.size() > 1) return {};
    shape.push_back(loops.empty() || AlwaysEqual(loops[0].stride, 0) ? 1 : loops[0].size);
  }
  return shape;
}

}  // namespace

Values MergeReshapesAndTransposes(Rewriter& graph, const TypedNode& node) {
  if (!IsOp(node, "reshape2") && !Transposes(&node)) return {};
  std::vector<const TypedNode*> moves = MovementOpsBefore(graph, node.inputs[0], false);
  moves.push_back(&node);
  for (size_t first = 0; first < moves.size(); ++first) {
    Values result = Compose(graph, Moves(moves).subspan(first));
    if (!result.empty()) return result;
  }
  const Dims& shape = node.problem.output().shape;
  const bool redundant =
      shape == node.problem.input().shape || graph.Producer(node.inputs[0], "reshape2") != nullptr;
  return redundant && !Transposes(&node) ? Values{graph.Reshape(node.inputs[0], shape)} : Values();
}

Values FoldTransposeIntoMatmul(Rewriter& graph, const TypedNode& node) {
  // The kernels for constant weights need the rows of the other operand to be contiguous.
  if (!IsOp(node, "matmul_v2") || node.problem.inputs[1].constant) return {};
  Values inputs = node.inputs;
  Attributes attrs = node.problem.attrs;
  for (const auto& [side, flag] : {std::pair(0, "trans_x"), std::pair(1, "trans_y")}) {
    const TypedNode* const move = graph.SoleProducer(inputs[side], "transpose2");
    if (move == nullptr || !SwapsLastTwo(move->problem.attrs.IntList("axis"))) continue;
    inputs[side] = move->inputs[0];
    attrs.Set(flag, !attrs.Bool(flag));
  }
  if (inputs == node.inputs) return {};
  return {graph.Emit("matmul_v2", inputs, attrs)};
}

Values HoistOverReshape(Rewriter& graph, const TypedNode& node) {
  if (!node.problem.pointwise) return {};
  const Dims& result = node.problem.output().shape;
  const auto fuses = [&](ValueId id) {
    return graph.Type(id).elements() == Product(result) && TakesEpilogue(graph.SoleProducer(id));
  };
  if (std::ranges::any_of(node.inputs, fuses)) return {};
  for (const ValueId input : node.inputs) {
    const ValueId source = PeelReshapes(graph, input);
    if (!fuses(source)) continue;
    const Dims shape = graph.ShapeOf(source);
    Values inputs;
    for (const ValueId operand : node.inputs) {
      const std::optional<Dims> alike =
          ReshapedBroadcastShape(graph.ShapeOf(operand), result, shape);
      if (!alike) return {};
      inputs.push_back(graph.Reshape(operand, *alike));
    }
    return {graph.Reshape(graph.EmitLike(node, inputs, shape), result)};
  }
  return {};
}

}  // namespace opserve
