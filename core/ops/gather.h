#ifndef OPSERVE_CORE_OPS_GATHER_H_
#define OPSERVE_CORE_OPS_GATHER_H_

#include <cstdint>
#include <string_view>

#include "core/base/status.h"
#include "core/graph/op_context.h"
#include "core/graph/problem.h"

namespace opserve {

// An op whose output, taken row-major in `shape`, is its plain input at origin + position *
// strides.
template <typename List>
struct BasicGather {
  List::value_type origin = 0;
  List shape;
  List strides;
};

using StridedGather = BasicGather<Shape>;
using SymbolicGather = BasicGather<Dims>;

// Completes the shape rule of an op that is such a gather.
void SetGather(OpContext& op, SymbolicType output, const SymbolicGather& gather);

// For a transpose2 or shuffle problem, or one whose rule ended in SetGather.
StridedGather GatherOf(const Problem& problem);

// An op that picks rows of its first input, seen as [blocks, rows, row_elements], by its second.
struct RowGather {
  int64_t blocks = 1;
  int64_t rows = 0;
  int64_t row_elements = 1;
  int64_t picks = 0;
  int64_t lowest = 0;     // The lowest valid index. A negative one counts from the end.
  int64_t zero_row = -1;  // A row that reads as zeros, or -1.
  std::string_view index_slot;
};

// For a take or lookup_table_v2 problem.
RowGather RowGatherOf(const Problem& problem);

absl::Status ExpectIndices(const OpContext& op, std::string_view slot);

// Maps an index in [lowest, size) to [0, size). `slot` is the input that holds it.
absl::StatusOr<int64_t> ResolveIndex(std::string_view slot, int64_t index, int64_t lowest,
                                     int64_t size);

// Checks that each element of input Index names one of input Input along attribute "Axis", which
// it resolves in place.
absl::Status ResolveAlongAxis(OpContext& op);

// The shape of the blocks of input X that the tuples in input Index name.
absl::StatusOr<Dims> ShapeOfNamedBlocks(const OpContext& op, int64_t batch_dims);

// Rules for test data: valid values for the two kinds of input Index above.
ValueRange IndicesAlongAxis(const Problem& problem, const Shape& index);
ValueRange IndexTuples(const Problem& problem, const Shape& index);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_GATHER_H_
