#ifndef OPSERVE_CORE_BACKENDS_REFERENCE_INDEX_WALK_H_
#define OPSERVE_CORE_BACKENDS_REFERENCE_INDEX_WALK_H_

#include <cstdint>

#include "core/backends/reference/provider.h"
#include "core/ops/gather.h"

namespace opserve::reference {

// Both functions loop over the indices in a problem's second input, which select elements of its
// first. They return an error at an index that is out of range.

// Calls visit(position in the indices, position of the element) along the attribute "Axis".
template <typename Visit>
absl::Status ForEachAlongAxis(const Problem& problem, const KernelArgs& args, const Visit& visit) {
  const Reader index(problem, args, 1);
  const Shape& shape = problem.input(1).shape;
  const int64_t axis = problem.attrs.Int("Axis");
  const int64_t size = problem.input().shape[axis];
  Shape strides = RowMajorStrides(problem.input().shape);
  const int64_t stride = strides[axis];
  strides[axis] = 0;
  for (int64_t i = 0, count = Product(shape); i < count; ++i) {
    ABSL_ASSIGN_OR_RETURN(const int64_t entry, ResolveIndex("Index", index.Int(i), -size, size));
    visit(i, StridedOffset(i, shape, strides) + entry * stride);
  }
  return absl::OkStatus();
}

// Calls visit(start among the blocks laid end to end, start in the input, elements) for each tuple.
template <typename Visit>
absl::Status ForEachIndexedBlock(const Problem& problem, const KernelArgs& args, int64_t batch_dims,
                                 const Visit& visit) {
  const Reader index(problem, args, 1);
  const Shape& shape = problem.input().shape;
  const Shape& index_shape = problem.input(1).shape;
  const int64_t length = index_shape.back();
  const int64_t elements = Product(std::span(shape).subspan(batch_dims + length));
  const int64_t tuples = Product(std::span(index_shape).first(index_shape.size() - 1));
  const int64_t batches = Product(std::span(shape).first(batch_dims));
  for (int64_t tuple = 0; tuple < tuples; ++tuple) {
    int64_t block = tuple / (tuples / batches);
    for (int64_t i = 0; i < length; ++i) {
      const int64_t size = shape[batch_dims + i];
      ABSL_ASSIGN_OR_RETURN(const int64_t entry,
                            ResolveIndex("Index", index.Int(tuple * length + i), -size, size));
      block = block * size + entry;
    }
    visit(tuple * elements, block * elements, elements);
  }
  return absl::OkStatus();
}

}  // namespace opserve::reference

#endif  // OPSERVE_CORE_BACKENDS_REFERENCE_INDEX_WALK_H_
