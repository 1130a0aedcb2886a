#include "core/compiler/passes/strided_view.h"

#include <algorithm>
#include <utility>

namespace opserve {

StridedView::StridedView(Dim origin, const Dims& shape, const Dims& strides) : origin_(origin) {
  for (size_t i = 0; i < shape.size(); ++i) Append({shape[i], strides[i]});
}

void StridedView::Append(Loop loop) {
  if (AlwaysEqual(loop.size, 1)) return;
  if (!loops_.empty() && AlwaysEqual(loops_.back().stride, loop.size * loop.stride)) {
    loops_.back() = {loops_.back().size * loop.size, loop.stride};
  } else {
    loops_.push_back(loop);
  }
}

std::optional<std::vector<StridedView::Loops>> StridedView::ByDimension(const Dims& shape) const {
  std::vector<Loops> dimensions(shape.size());
  Loops rest(loops_.rbegin(), loops_.rend());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (Dim missing = shape[axis]; !AlwaysEqual(missing, 1);) {
      if (rest.empty()) return {};
      Loop& next = rest.back();
      if (const std::optional<Dim> still_missing = ExactQuotient(missing, next.size)) {
        missing = *still_missing;
        dimensions[axis].push_back(next);
        rest.pop_back();
      } else if (const std::optional<Dim> left = ExactQuotient(next.size, missing)) {
        next.size = *left;
        dimensions[axis].push_back({std::exchange(missing, 1), next.stride * next.size});
      } else {
        return {};
      }
    }
  }
  if (!rest.empty()) return {};
  return dimensions;
}

std::optional<StridedView> StridedView::Transposed(const Dims& shape,
                                                   std::span<const int64_t> order) const {
  const std::optional<std::vector<Loops>> dimensions = ByDimension(shape);
  if (!dimensions) return {};
  StridedView view(origin_, {}, {});
  for (const int64_t axis : order) {
    for (const Loop loop : (*dimensions)[axis]) view.Append(loop);
  }
  return view;
}

std::optional<StridedView> StridedView::Sliced(const Dims& shape, const Dims& firsts,
                                               const Dims& sizes) const {
  std::optional<std::vector<Loops>> dimensions = ByDimension(shape);
  if (!dimensions) return {};
  StridedView view(origin_, {}, {});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Loops& loops = (*dimensions)[axis];
    if (!AlwaysEqual(sizes[axis], shape[axis])) {
      if (loops.size() != 1) return {};
      view.origin_ += firsts[axis] * loops[0].stride;
      loops[0].size = sizes[axis];
    }
    for (const Loop loop : loops) view.Append(loop);
  }
  return view;
}

std::optional<Box> BoxOf(const TypedNode& node, ValueId result) {
  const SymbolicProblem& problem = node.problem;
  if (problem.inputs.empty() || problem.HasEmptyOperand()) return {};
  const Dims& shape = problem.input().shape;
  Box box{Dims(shape.size(), 0), shape};
  if (IsOp(node, "split")) {
    const int64_t axis = problem.attrs.Int("axis");
    size_t piece = 0;
    while (node.outputs[piece] != result) box.firsts[axis] += problem.outputs[piece++].shape[axis];
    box.sizes = problem.outputs[piece].shape;
  } else if (IsOp(node, "take")) {
    const Tensor& index = problem.inputs[1].constant;
    if (!index || index.type().elements() != 1) return {};
    const int64_t axis = problem.attrs.Int("axis");
    box.firsts[axis] = index.IntAt(0);
    box.sizes[axis] = 1;
    if (box.firsts[axis] < 0 || box.firsts[axis] >= shape[axis]) return {};
  } else if (IsOp(node, "slice") || IsOp(node, "strided_slice")) {
    const Dims strides = RowMajorStrides(shape);
    if (!std::ranges::equal(problem.attrs.SizeList("strides"), strides, AlwaysEqual)) return {};
    Dim origin = problem.attrs.Size("origin");
    for (size_t i = 0; i < shape.size(); ++i) {
      box.sizes[i] = problem.attrs.SizeList("shape")[i];
      if (!AlwaysEqual(box.sizes[i], shape[i])) box.firsts[i] = FloorDiv(origin, strides[i]);
      origin -= box.firsts[i] * strides[i];
    }
  } else {
    return {};
  }
  return box;
}

std::vector<const TypedNode*> MovementOpsBefore(const Rewriter& graph, ValueId id,
                                                bool with_slices) {
  constexpr size_t kMaxMoves = 10;
  std::vector<const TypedNode*> moves;
  while (moves.size() < kMaxMoves) {
    const TypedNode* const node = graph.Producer(id);
    if (node == nullptr || !(IsOp(*node, "reshape2") || IsOp(*node, "transpose2") ||
                             (with_slices && BoxOf(*node, id)))) {
      break;
    }
    moves.insert(moves.begin(), node);
    id = node->inputs[0];
  }
  return moves;
}

std::optional<StridedView> ViewThrough(std::span<const TypedNode* const> moves, ValueId result) {
  std::optional<StridedView> view = StridedView::Whole(moves[0]->problem.input().elements());
  for (size_t i = 0; view && i < moves.size(); ++i) {
    const TypedNode& node = *moves[i];
    const Dims& shape = node.problem.input().shape;
    if (IsOp(node, "transpose2")) {
      view = view->Transposed(shape, node.problem.attrs.IntList("axis"));
    } else if (const std::optional<Box> box =
                   BoxOf(node, i + 1 < moves.size() ? moves[i + 1]->inputs[0] : result)) {
      view = view->Sliced(shape, box->firsts, box->sizes);
    }
  }
  return view;
}

}  // namespace opserve
