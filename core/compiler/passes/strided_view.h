#ifndef OPSERVE_CORE_COMPILER_PASSES_STRIDED_VIEW_H_
#define OPSERVE_CORE_COMPILER_PASSES_STRIDED_VIEW_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/compiler/passes/rewriter.h"

namespace opserve {

// Describes the result of reshapes, transposes and slices as the fewest nested loops that read it
// from a plain source tensor. Two chains of ops that read the same elements in the same order have
// equal views, whatever their shapes. A view knows only what holds for all sizes, so that a
// chance agreement of two sizes never restricts a compiled graph. An immutable value.
class StridedView {
 public:
  struct Loop {
    Dim size;
    Dim stride;

    bool operator==(const Loop& other) const {
      return AlwaysEqual(size, other.size) && AlwaysEqual(stride, other.stride);
    }
  };
  using Loops = std::vector<Loop>;

  StridedView(Dim origin, const Dims& shape, const Dims& strides);
  // All of a source, in its own order.
  static StridedView Whole(Dim elements) { return {0, {elements}, {1}}; }

  const Loops& loops() const { return loops_; }

  // ByDimension splits the loops among the dimensions of `shape`. All three methods return nothing
  // if the sizes of the loops and of the dimensions do not divide each other.
  std::optional<std::vector<Loops>> ByDimension(const Dims& shape) const;
  std::optional<StridedView> Transposed(const Dims& shape, std::span<const int64_t> order) const;
  std::optional<StridedView> Sliced(const Dims& shape, const Dims& firsts, const Dims& sizes) const;

  bool operator==(const StridedView& other) const {
    return AlwaysEqual(origin_, other.origin_) && loops_ == other.loops_;
  }

 private:
  void Append(Loop loop);

  Dim origin_;
  Loops loops_;
};

// Where a slice with steps of 1 begins along each axis of its input, and how much it takes.
struct Box {
  Dims firsts;
  Dims sizes;
};

// Returns the box if the node's output `result` is such a slice of its input.
std::optional<Box> BoxOf(const TypedNode& node, ValueId result);

// Returns, in order, the last few reshapes and transposes that lead to `id`, and slices too if
// `with_slices` is set.
std::vector<const TypedNode*> MovementOpsBefore(const Rewriter& graph, ValueId id,
                                                bool with_slices);

// Describes `result`, an output of the last of `moves`, as a view of the first one's input.
std::optional<StridedView> ViewThrough(std::span<const TypedNode* const> moves, ValueId result);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_STRIDED_VIEW_H_
