#ifndef OPSERVE_CORE_OPS_REDUCTION_H_
#define OPSERVE_CORE_OPS_REDUCTION_H_

#include <cstdint>

#include "core/graph/problem.h"

namespace opserve {

// A row-major tensor seen as [outer, length, inner]: lines of `length` elements, `inner` apart.
struct Lines {
  // Along axes `first` to `last`. A 0-D tensor is one line of one element.
  Lines(const Shape& shape, int64_t first, int64_t last) {
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      (axis < first ? outer : axis > last ? inner : length) *= shape[axis];
    }
  }

  int64_t count() const { return outer * inner; }
  int64_t Offset(int64_t line, int64_t position = 0) const {
    return (line / inner * length + position) * inner + line % inner;
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

// What a reduce_* kernel reduces. The rule has made the axes adjacent.
inline Lines ReducedLines(const Problem& problem) {
  const Ints& axes = problem.attrs.IntList("dim");
  return {problem.input().shape, axes.front(), axes.back()};
}

// For the ops that work along their attribute "axis".
inline Lines LinesAlongAxis(const Problem& problem, const TensorType& type) {
  const int64_t axis = problem.attrs.Int("axis");
  return {type.shape, axis, axis};
}

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_REDUCTION_H_
