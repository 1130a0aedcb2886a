#include "core/compiler/passes/strided_view.h"

#include <algorithm>

#include "core/ops/gather.h"

namespace opserve {

StridedView::StridedView(int64_t origin, const Shape& shape, const Shape& strides)
    : origin_(origin) {
  for (size_t i = 0; i < shape.size(); ++i) Append({shape[i], strides[i]});
}

void StridedView::Append(Loop loop) {
  if (loop.size == 1) return;
  if (!loops_.empty() && loops_.back().stride == loop.size * loop.stride) {
    loops_.back() = {loops_.back().size * loop.size, loop.stride};
  } else {
    loops_.push_back(loop);
  }
}

std::optional<std::vector<StridedView::Loops>> StridedView::ByDimension(const Shape& shape) const {
  std::vector<Loops> dimensions(shape.size());
  Loops rest(loops_.rbegin(), loops_.rend());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t missing = shape[axis]; missing > 1;) {
      Loop& next = rest.back();
      const int64_t taken = std::min(missing, next.size);
      if (std::max(missing, next.size) % taken != 0) return {};
      missing /= taken;
      next.size /= taken;
      dimensions[axis].push_back({taken, next.stride * next.size});
      if (next.size == 1) rest.pop_back();
    }
  }
  return dimensions;
}

std::optional<StridedView> StridedView::Transposed(const Shape& shape,
                                                   std::span<const int64_t> order) const {
  const std::optional<std::vector<Loops>> dimensions = ByDimension(shape);
  if (!dimensions) return {};
  StridedView view(origin_, {}, {});
  for (const int64_t axis : order) {
    for (const Loop loop : (*dimensions)[axis]) view.Append(loop);
  }
  return view;
}

std::optional<StridedView> StridedView::Sliced(const Shape& shape, const Shape& firsts,
                                               const Shape& sizes) const {
  std::optional<std::vector<Loops>> dimensions = ByDimension(shape);
  if (!dimensions) return {};
  StridedView view(origin_, {}, {});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Loops& loops = (*dimensions)[axis];
    if (sizes[axis] != shape[axis]) {
      if (loops.size() != 1) return {};
      view.origin_ += firsts[axis] * loops[0].stride;
      loops[0].size = sizes[axis];
    }
    for (const Loop loop : loops) view.Append(loop);
  }
  return view;
}

std::optional<Box> BoxOf(const TypedNode& node, ValueId result) {
  const Problem& problem = node.problem;
  if (problem.inputs.empty() || problem.HasEmptyOperand()) return {};
  const Shape& shape = problem.input().shape;
  Box box{Shape(shape.size(), 0), shape};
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
    const StridedGather slice = GatherOf(problem);
    if (slice.strides != RowMajorStrides(shape)) return {};
    for (size_t i = 0; i < shape.size(); ++i) {
      box.firsts[i] = slice.origin / slice.strides[i] % shape[i];
    }
    box.sizes = slice.shape;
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
    const Shape& shape = node.problem.input().shape;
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
