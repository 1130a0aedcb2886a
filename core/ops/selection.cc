// Ops that keep as many elements as their data decides.

#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>
#include <utility>

#include "core/graph/eager_context.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

int64_t CountNonZero(const Tensor& tensor) {
  int64_t count = 0;
  for (int64_t i = 0, end = tensor.type().elements(); i < end; ++i) {
    if (tensor.FloatAt(i) != 0) ++count;
  }
  return count;
}

absl::Status WhereIndex(EagerContext& op) {
  const Tensor& condition = op.Input("Condition");
  const TensorType& type = condition.type();
  ABSL_ASSIGN_OR_RETURN(const Tensor result,
                        op.NewOutput({DType::kInt64, {CountNonZero(condition), type.rank()}}));
  const Shape strides = RowMajorStrides(type.shape);
  auto* out = result.as<int64_t>();
  for (int64_t i = 0, end = type.elements(); i < end; ++i) {
    if (condition.FloatAt(i) == 0) continue;
    for (int64_t axis = 0; axis < type.rank(); ++axis)
      *out++ = i / strides[axis] % type.shape[axis];
  }
  return absl::OkStatus();
}

absl::Status MaskedSelect(EagerContext& op) {
  const Tensor& x = op.Input("X");
  const Tensor& mask = op.Input("Mask");
  if (mask.type().dtype != DType::kBool) {
    return InvalidArgument("input Mask must be bool, not ", Name(mask.type().dtype));
  }
  const size_t rank = std::max(x.type().rank(), mask.type().rank());
  const Shape x_shape = PadToRank(x.type().shape, rank);
  const Shape mask_shape = PadToRank(mask.type().shape, rank);
  ABSL_ASSIGN_OR_RETURN(const Dims dims, Broadcast(x_shape, mask_shape));
  const Shape shape = dims.Pin();
  ABSL_RETURN_IF_ERROR(Validate(x.type().WithShape(shape)));
  const int64_t copies = Product(shape) / std::max<int64_t>(Product(mask_shape), 1);
  const int64_t count = CountNonZero(mask) * copies;
  ABSL_ASSIGN_OR_RETURN(const Tensor result, op.NewOutput(x.type().WithShape({count})));
  const Shape x_strides = BroadcastStrides(x_shape);
  const Shape mask_strides = BroadcastStrides(mask_shape);
  const size_t size = SizeOf(x.type().dtype);
  for (int64_t i = 0, kept = 0; kept < count; ++i) {
    if (i % (1 << 16) == 0) {
      ABSL_RETURN_IF_ERROR(op.services().cancellation.Check());
    }
    if (mask.FloatAt(StridedOffset(i, shape, mask_strides)) == 0) continue;
    std::copy_n(x.data() + StridedOffset(i, shape, x_strides) * size, size,
                result.data() + kept++ * size);
  }
  return absl::OkStatus();
}

// A tensor seen as [blocks, count, width], whose entries lie along the middle axis.
struct Entries {
  const Tensor& tensor;
  int64_t blocks;
  int64_t count;
  int64_t width;

  // NaN comes last, and equals itself.
  std::weak_ordering CompareElements(int64_t a, int64_t b) const {
    if (!IsFloat(tensor.type().dtype)) return tensor.IntAt(a) <=> tensor.IntAt(b);
    const double x = tensor.FloatAt(a);
    const double y = tensor.FloatAt(b);
    if (std::isnan(x) || std::isnan(y)) return std::isnan(x) <=> std::isnan(y);
    return std::weak_order(x, y);
  }

  std::weak_ordering Compare(int64_t a, int64_t b) const {
    for (int64_t i = 0; i < blocks * width; ++i) {
      const int64_t first = i / width * count * width + i % width;
      const std::weak_ordering order = CompareElements(first + a * width, first + b * width);
      if (std::is_neq(order)) return order;
    }
    return std::weak_ordering::equivalent;
  }
};

// Equal entries, as positions in the order of their occurrence.
using Group = std::span<const int64_t>;

absl::Status WriteUnique(EagerContext& op, const Entries& entries, std::span<const Group> groups,
                         const Shape& shape) {
  const DType dtype = DTypeFromPaddle(op.attrs().Int("dtype")).value_or(DType::kInt64);
  if (dtype != DType::kInt32 && dtype != DType::kInt64) {
    return InvalidArgument("attribute 'dtype' must be int32 or int64, not ", Name(dtype));
  }
  const TensorType& type = entries.tensor.type();
  const int64_t count = std::ssize(groups);
  ABSL_ASSIGN_OR_RETURN(const Tensor out, op.NewOutput(type.WithShape(shape)));
  ABSL_ASSIGN_OR_RETURN(const Tensor firsts, op.NewOutput({dtype, {count}}));
  ABSL_ASSIGN_OR_RETURN(const Tensor inverse, op.NewOutput({dtype, {entries.count}}));
  ABSL_ASSIGN_OR_RETURN(const Tensor counts, op.NewOutput({dtype, {count}}));
  const size_t bytes = entries.width * SizeOf(type.dtype);
  for (int64_t i = 0; i < count; ++i) {
    StoreInt(dtype, firsts.data(), i, groups[i].front());
    StoreInt(dtype, counts.data(), i, std::ssize(groups[i]));
    for (const int64_t position : groups[i]) StoreInt(dtype, inverse.data(), position, i);
    for (int64_t block = 0; bytes > 0 && block < entries.blocks; ++block) {
      std::copy_n(entries.tensor.data() + (block * entries.count + groups[i].front()) * bytes,
                  bytes, out.data() + (block * count + i) * bytes);
    }
  }
  return absl::OkStatus();
}

absl::Status Unique(EagerContext& op) {
  const Tensor& x = op.Input("X");
  const Ints& axes = op.attrs().IntList("axis");
  Shape shape = axes.empty() ? Shape{x.type().elements()} : x.type().shape;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                        ResolveAxis("axis", axes.empty() ? 0 : axes[0], std::ssize(shape)));
  const Entries entries{x, ProductBefore(shape, axis), shape[axis], ProductAfter(shape, axis)};
  // Three numbers per entry: its place in the order, and room for a group.
  ABSL_RETURN_IF_ERROR(op.services().allocator.CheckFits(
      entries.count * (sizeof(int64_t) + sizeof(Group)), "sorting the entries"));
  Ints order(entries.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order,
                           [&](int64_t a, int64_t b) { return std::is_lt(entries.Compare(a, b)); });
  std::vector<Group> groups;
  for (size_t begin = 0, end = 0; begin < order.size(); begin = end) {
    while (end < order.size() && std::is_eq(entries.Compare(order[begin], order[end]))) ++end;
    groups.push_back(Group(order).subspan(begin, end - begin));
  }
  if (!op.attrs().Bool("is_sorted")) {
    std::ranges::sort(groups, {}, [](Group group) { return group.front(); });
  }
  shape[axis] = std::ssize(groups);
  return WriteUnique(op, entries, groups, shape);
}

}  // namespace

absl::Status RegisterSelectionOps(OpRegistry& registry) {
  constexpr const char* kUnused = "Unused: every output that is named is computed.";
  return registry.AddAll({
      OpSchema("where_index")
          .Doc("The positions of the elements that are not 0.")
          .Input("Condition", "Any tensor.")
          .Output("Out", "int64 [count, rank], in row-major order.")
          .Eager(WhereIndex),
      OpSchema("masked_select")
          .Doc("The elements at which a mask is true.")
          .Input("X", "Any tensor.")
          .Input("Mask", "bool. It and X broadcast.")
          .Output("Y", "A list, in row-major order.")
          .Eager(MaskedSelect),
      OpSchema("unique")
          .Doc("The distinct elements, or the distinct entries along an axis. All NaNs are one.")
          .Input("X", "Any tensor.")
          .Output("Out", "Each distinct entry, once.")
          .Output("Indices", "Where each first occurs in X.", kOptional)
          .Output("Index", "For each entry of X, its place in Out.", kOptional)
          .Output("Counts", "How often each occurs.", kOptional)
          .Attr(
              IntsAttr("axis", "The axis; if empty, X is one list.").Default(Ints()).Length({0, 1}))
          .Attr(BoolAttr("is_sorted", "Out ascends, else it is in order of first occurrence.")
                    .Default(false))
          .Attr(DTypeAttr("dtype", "Of the other outputs.").Default(PaddleNumber(DType::kInt64)))
          .Attr(BoolAttr("return_index", kUnused).Default(false))
          .Attr(BoolAttr("return_inverse", kUnused).Default(false))
          .Attr(BoolAttr("return_counts", kUnused).Default(false))
          .Eager(Unique),
  });
}

}  // namespace opserve
