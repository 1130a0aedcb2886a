#include "core/ops/gather.h"

#include <algorithm>
#include <utility>

#include "core/ops/rule_helpers.h"

namespace opserve {

void SetGather(OpContext& op, SymbolicType output, const SymbolicGather& gather) {
  op.attrs() = {{"origin", gather.origin}, {"shape", gather.shape}, {"strides", gather.strides}};
  op.AddOutput(std::move(output));
}

StridedGather GatherOf(const Problem& problem) {
  const Attributes& attrs = problem.attrs;
  if (attrs.Find("origin") != nullptr) {
    return {attrs.Int("origin"), attrs.IntList("shape"), attrs.IntList("strides")};
  }
  const Shape& input = problem.input().shape;
  const Shape strides = RowMajorStrides(input);
  if (problem.schema->name() == "transpose2") {
    return {0, problem.output().shape, Permute(strides, attrs.IntList("axis"))};
  }
  // A shuffle views the channels as [group, members] and swaps the two.
  const int64_t axis = attrs.Int("axis");
  const int64_t group = attrs.Int("group");
  const int64_t members = input[axis] / group;
  const int64_t inner = strides[axis];
  return {0,
          {ProductBefore(input, axis), members, group, inner},
          {input[axis] * inner, inner, members * inner, 1}};
}

RowGather RowGatherOf(const Problem& problem) {
  const Shape& shape = problem.input().shape;
  const bool embedding = problem.schema->name() == "lookup_table_v2";
  const int64_t axis = embedding ? 0 : problem.attrs.Int("axis");
  return {.blocks = ProductBefore(shape, axis),
          .rows = shape[axis],
          .row_elements = ProductAfter(shape, axis),
          .picks = problem.input(1).elements(),
          .lowest = embedding ? 0 : -shape[axis],
          .zero_row = embedding ? problem.attrs.Int("padding_idx") : -1,
          .index_slot = problem.inputs[1].slot};
}

absl::Status ExpectIndices(const OpContext& op, std::string_view slot) {
  const DType dtype = op.Type(slot).dtype;
  if (dtype == DType::kInt32 || dtype == DType::kInt64) return absl::OkStatus();
  return InvalidArgument("input ", slot, " must be int32 or int64, not ", Name(dtype));
}

absl::StatusOr<int64_t> ResolveIndex(std::string_view slot, int64_t index, int64_t lowest,
                                     int64_t size) {
  if (index < lowest || index >= size) {
    return OutOfRange("input ", slot, " holds index ", index, ", outside [", lowest, ", ", size,
                      ")");
  }
  return index < 0 ? index + size : index;
}

absl::Status ResolveAlongAxis(OpContext& op) {
  const SymbolicType input = op.Type("Input");
  ABSL_RETURN_IF_ERROR(ExpectIndices(op, "Index"));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Index", input.rank()));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                        ResolveAxis("Axis", op.attrs().Int("Axis"), input.rank()));
  op.attrs().Set("Axis", axis);
  const Dims index = op.Type("Index").shape;
  for (int64_t i = 0; i < input.rank(); ++i) {
    if (i != axis && index[i] > input.shape[i]) {
      return InvalidArgument("input Index has shape ", ToString(index), ", which exceeds ",
                             ToString(input.shape), " along axis ", i);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Dims> ShapeOfNamedBlocks(const OpContext& op, int64_t batch_dims) {
  ABSL_RETURN_IF_ERROR(ExpectIndices(op, "Index"));
  const Dims x = op.Type("X").shape;
  Dims shape = op.Type("Index").shape;
  if (std::ssize(shape) <= batch_dims) {
    return InvalidArgument("input Index must have more than ", batch_dims, " dimensions");
  }
  const int64_t named = batch_dims + shape.back().Pin();
  if (named > std::ssize(x)) {
    return InvalidArgument("input Index of shape ", ToString(shape), " indexes ", named,
                           " dimensions, but X has ", x.size());
  }
  for (int64_t i = 0; i < batch_dims; ++i) {
    if (shape[i] != x[i]) {
      return InvalidArgument("inputs X and Index differ in batch dimension ", i, ": ", x[i],
                             " and ", shape[i]);
    }
  }
  shape.pop_back();
  shape.insert(shape.end(), x.begin() + named, x.end());
  return shape;
}

ValueRange IndicesAlongAxis(const Problem& problem, const Shape& /*index*/) {
  return ValueRange::Below(problem.input().shape[problem.attrs.Int("Axis")]);
}

// The entries of a tuple index different axes, so all must fit the shortest.
ValueRange IndexTuples(const Problem& problem, const Shape& index) {
  const int64_t first = problem.attrs.Find("batch_dims") ? problem.attrs.Int("batch_dims") : 0;
  int64_t size = kMaxElements;
  for (int64_t i = 0; i < index.back(); ++i)
    size = std::min(size, problem.input().shape[first + i]);
  return ValueRange::Below(size);
}

}  // namespace opserve
