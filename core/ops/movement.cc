// Ops that copy elements to other places.

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/numbers.h"
#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/slicing.h"

namespace opserve {
namespace {

constexpr int kTensor = kOptional | kPlanTime;
constexpr int kTensorList = kTensor | kDuplicable;

absl::StatusOr<Ints> ResolvePermutation(const Ints& given, int64_t rank) {
  Ints order;
  for (const int64_t axis : given) {
    ABSL_ASSIGN_OR_RETURN(order.emplace_back(), ResolveAxis("axis", axis, rank));
  }
  Ints identity(rank);
  std::iota(identity.begin(), identity.end(), 0);
  if (given.empty()) return Ints(identity.rbegin(), identity.rend());
  if (!std::ranges::is_permutation(order, identity)) {
    return InvalidArgument("attribute 'axis' is ", ToString(given), ": it must name each of X's ",
                           rank, " dimensions once");
  }
  return order;
}

absl::Status InferTranspose(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(Ints order,
                        ResolvePermutation(op.attrs().IntList("axis"), op.Type("X").rank()));
  if (const TypedNode* before = op.Producer(op.Input("X"));
      before != nullptr && before->problem.schema->name() == "transpose2") {
    order = Permute(before->problem.attrs.IntList("axis"), order);
    op.SetInput("X", before->inputs[0]);
  }
  op.attrs().Set("axis", order);
  const SymbolicType x = op.Type("X");
  const SymbolicType type = x.WithShape(Permute(x.shape, order));
  if (std::ranges::is_sorted(order)) {
    op.Replace(op.Input("X"));
  } else if (x.elements() > 0 && std::ranges::equal(order, kNhwcToNchw)) {
    op.SetView(type.WithLayout(Layout::kChannelsLast), {.output = Layout::kChannelsLast});
  } else if (x.elements() > 0 && std::ranges::equal(order, kNchwToNhwc)) {
    op.SetView(type, {.input = Layout::kChannelsLast});
  } else {
    op.AddOutput(type);
  }
  return absl::OkStatus();
}

absl::Status InferConcat(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "axis", {"AxisTensor"}));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X"}));
  std::vector<ValueId> pieces = op.Inputs("X");
  // Older models concatenate the scalars of a shape, which they knew as tensors of shape [1].
  for (ValueId& piece : pieces) piece = op.Reshape(piece, PadToRank(op.Type(piece).shape, 1));
  ABSL_RETURN_IF_ERROR(op.status());
  if (pieces != op.Inputs("X")) {
    op.Replace(op.Emit("concat", pieces, op.attrs()));
    return absl::OkStatus();
  }
  const SymbolicType first = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, first.rank()));
  SymbolicType type = first;
  type.shape[axis] = 0;
  for (const ValueId piece : pieces) {
    const Dims shape = op.Type(piece).shape;
    Dims expected = first.shape;
    if (shape.size() == expected.size()) expected[axis] = shape[axis];
    if (shape != expected) {
      return InvalidArgument("shapes ", ToString(first.shape), " and ", ToString(shape),
                             " differ in more than axis ", axis);
    }
    // Stop before the sum overflows. The check of the result's size refuses it.
    if (type.shape[axis] <= kMaxElements) type.shape[axis] += shape[axis];
  }
  // Only the reference takes an empty operand, and a decoder's cache begins as one.
  if (std::erase_if(pieces, [&](ValueId id) { return op.Type(id).shape[axis] == 0; }) > 0 &&
      !pieces.empty()) {
    op.Replace(pieces.size() == 1 ? pieces[0] : op.Emit("concat", pieces, op.attrs()));
    return absl::OkStatus();
  }
  op.AddOutput(std::move(type));
  return absl::OkStatus();
}

absl::StatusOr<Dims> ResolveSections(OpContext& op, Dim size) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "sections", {"SectionsTensorList"}));
  const auto count = static_cast<int64_t>(op.OutputCount("Out"));
  Dims sections = op.attrs().SizeList("sections");
  const int64_t asked = sections.empty() ? op.attrs().Int("num") : std::ssize(sections);
  if (asked != count) {
    return InvalidArgument("attribute '", sections.empty() ? "num" : "sections", "' asks for ",
                           asked, " pieces, but slot Out has ", count, " variables");
  }
  if (sections.empty()) {
    if (size % count == 0) return Dims(count, size / count);
    if (const Dim most = CeilDiv(size, count);
        op.attrs().Bool("uneven") && most * (count - 1) <= size) {
      sections.assign(count, most);
      sections.back() = size - most * (count - 1);
      return sections;
    }
    return InvalidArgument("attribute 'num' is ", count, ", which does not divide ", size);
  }
  Dim rest = size;
  for (const Dim section : sections) {
    if (rest >= 0 && section != -1) rest = section < 0 ? -1 : rest - section;
  }
  const auto unknown = std::ranges::count(sections, -1);
  if (rest < 0 || unknown > 1 || (unknown == 0 && rest != 0)) {
    return InvalidArgument("attribute 'sections' is ", ToString(sections), ": it must add up to ",
                           size, ", with at most one -1");
  }
  std::ranges::replace(sections, Dim(-1), rest);
  return sections;
}

absl::Status InferSplit(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "axis", {"AxisTensor"}));
  SymbolicType type = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, type.rank()));
  ABSL_ASSIGN_OR_RETURN(const Dims sections, ResolveSections(op, type.shape[axis]));
  for (const Dim section : sections) {
    type.shape[axis] = section;
    op.AddOutput(type);
  }
  return absl::OkStatus();
}

absl::Status Slice(OpContext& op, const Ints& steps, const std::string& dialect) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "starts", {"StartsTensor", "StartsTensorList"}));
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "ends", {"EndsTensor", "EndsTensorList"}));
  const SymbolicType input = op.Type("Input");
  const Attributes& attrs = op.attrs();
  const SliceBounds bounds{attrs.IntList("axes"),          attrs.SizeList("starts"),
                           attrs.SizeList("ends"),         steps,
                           attrs.IntList("decrease_axis"), dialect};
  ABSL_ASSIGN_OR_RETURN(const SymbolicGather slice, ResolveSlice(input.shape, bounds));
  const Dims result = WithoutAxes(slice.shape, bounds.decreased);
  if (slice.shape == input.shape && slice.origin == 0) {
    op.Replace(op.Reshape(op.Input("Input"), result));
  } else {
    SetGather(op, input.WithShape(result), slice);
  }
  return absl::OkStatus();
}

absl::Status InferSlice(OpContext& op) { return Slice(op, {}, "numpy"); }

absl::Status InferStridedSlice(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "strides", {"StridesTensor", "StridesTensorList"}));
  const Ints steps = op.attrs().IntList("strides");
  return Slice(op, steps, op.attrs().String("dialect"));
}

OpSchema Slicing(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("Input", "Any tensor.")
      .Input("StartsTensor", "Replaces StartsTensorList and `starts`.", kTensor)
      .Input("EndsTensor", "Replaces EndsTensorList and `ends`.", kTensor)
      .Input("StartsTensorList", "One tensor per axis; replaces `starts`.", kTensorList)
      .Input("EndsTensorList", "One tensor per axis; replaces `ends`.", kTensorList)
      .Output("Out", "The slice.")
      .Attr(IntsAttr("axes", "The axes to cut; if empty, the first ones.").Default(Ints()))
      .Attr(IntsAttr("starts", "The first index along each.").Default(Ints()))
      .Attr(IntsAttr("ends", "The index past the last along each.").Default(Ints()))
      .Attr(IntsAttr("decrease_axis", "Axes, cut to size 1, to remove.").Default(Ints()))
      .Attr(IntsAttr("infer_flags", "Unused.").Default(Ints()))
      .Properties(kMovesData | kReadsSubset | kHalfSafe);
}

}  // namespace

absl::Status RegisterMovementOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("transpose2")
          .Doc("Permutes a tensor's dimensions.")
          .Input("X", "Any tensor.")
          .Output("Out", "Dimension i is X's dimension axis[i].")
          .Output("XShape", "Not computed.", kIntermediate)
          .Attr(IntsAttr("axis", "The permutation; if empty, the dimensions are reversed.")
                    .Default(Ints()))
          .Attr(StringAttr("data_format", "Unused.").Default("AnyLayout"))
          .Properties(kMovesData | kHalfSafe)
          .Infer(InferTranspose),
      OpSchema("concat")
          .Doc("Joins tensors along an axis.")
          .Input("X", "Tensors that differ along that axis alone.", kDuplicable)
          .Input("AxisTensor", "Replaces `axis`.", kTensor)
          .Output("Out", "The joined tensor.")
          .Attr(IntAttr("axis", "The axis to join along.").Default(0))
          .Properties(kMovesData | kHalfSafe)
          .Infer(InferConcat),
      OpSchema("split")
          .Doc("Cuts a tensor into pieces along an axis.")
          .Input("X", "Any tensor.")
          .Input("AxisTensor", "Replaces `axis`.", kTensor)
          .Input("SectionsTensorList", "One tensor per piece; replaces `sections`.", kTensorList)
          .Output("Out", "The pieces.", kDuplicable)
          .Attr(IntAttr("axis", "The axis to cut along.").Default(0))
          .Attr(IntAttr("num", "The number of equal pieces.").Default(0).AtLeast(0))
          .Attr(IntsAttr("sections", "The size of each piece, in place of `num`; one may be -1.")
                    .Default(Ints()))
          .Attr(BoolAttr("uneven",
                         "The last of `num` pieces may be smaller. Paddle has no such attribute.")
                    .Default(false))
          .Properties(kMovesData | kHalfSafe)
          .Infer(InferSplit),
      Slicing("strided_slice", "As slice, with steps. A negative step goes backward.")
          .Input("StridesTensor", "Replaces StridesTensorList and `strides`.", kTensor)
          .Input("StridesTensorList", "One tensor per axis; replaces `strides`.", kTensorList)
          .Attr(IntsAttr("strides", "The step along each axis; all 1, if empty.").Default(Ints()))
          .Attr(SliceDialectAttr())
          .Infer(InferStridedSlice),
      Slicing("slice", "A range along each of some axes. Negative bounds count from the end.")
          .Infer(InferSlice),
  });
}

}  // namespace opserve
