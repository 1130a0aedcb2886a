#include "core/ops/gather.h"

#include <numeric>

namespace opserve {

StridedGather GatherOf(const Problem& problem) {
  const Shape& input = problem.input().shape;
  const Shape strides = RowMajorStrides(input);
  if (problem.schema->name() == "slice") {
    const Ints& starts = problem.attrs.IntList("starts");
    return {std::inner_product(starts.begin(), starts.end(), strides.begin(), int64_t{0}),
            problem.output().shape, strides};
  }
  if (problem.schema->name() == "transpose2") {
    return {0, problem.output().shape, Permute(strides, problem.attrs.IntList("axis"))};
  }
  // A shuffle views the channels as [group, members] and swaps the two.
  const int64_t axis = problem.attrs.Int("axis");
  const int64_t group = problem.attrs.Int("group");
  const int64_t members = input[axis] / group;
  const int64_t inner = strides[axis];
  return {0,
          {ProductBefore(input, axis), members, group, inner},
          {input[axis] * inner, inner, members * inner, 1}};
}

}  // namespace opserve
