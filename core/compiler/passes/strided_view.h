#ifndef OPSERVE_CORE_COMPILER_PASSES_STRIDED_VIEW_H_
#define OPSERVE_CORE_COMPILER_PASSES_STRIDED_VIEW_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/compiler/passes/rewriter.h"

namespace opserve {

// The order in which a tensor's elements are taken from a plain source, whatever its shape: the
// fewest nested loops that do it. Equal orders have equal views.
class StridedView {
 public:
  struct Loop {
    int64_t size;
    int64_t stride;

    bool operator==(const Loop&) const = default;
  };
  using Loops = std::vector<Loop>;

  StridedView(int64_t origin, const Shape& shape, const Shape& strides);
  // All of a source, in its own order.
  static StridedView Whole(int64_t elements) { return {0, {elements}, {1}}; }

  const Loops& loops() const { return loops_; }

  // The loops of each dimension of `shape`. These three are unset where a dimension would begin in
  // the middle of a loop.
  std::optional<std::vector<Loops>> ByDimension(const Shape& shape) const;
  std::optional<StridedView> Transposed(const Shape& shape, std::span<const int64_t> order) const;
  std::optional<StridedView> Sliced(const Shape& shape, const Shape& firsts,
                                    const Shape& sizes) const;

  bool operator==(const StridedView&) const = default;

 private:
  void Append(Loop loop);

  int64_t origin_;
  Loops loops_;
};

// Where a slice with steps of 1 begins along each axis of its input, and how much it takes.
struct Box {
  Shape firsts;
  Shape sizes;
};

// Set if the node's output `result` is such a slice.
std::optional<Box> BoxOf(const TypedNode& node, ValueId result);

// The last few reshapes and transposes, and slices if asked for, that lead to `id`, in order.
std::vector<const TypedNode*> MovesBefore(const Rewriter& graph, ValueId id, bool with_slices);

// `result`, an output of the last of some such moves, as a view of the first one's input.
std::optional<StridedView> ViewThrough(std::span<const TypedNode* const> moves, ValueId result);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_STRIDED_VIEW_H_
