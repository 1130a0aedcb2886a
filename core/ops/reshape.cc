// Ops that give the same elements another shape. All are views.

#include <algorithm>
#include <utility>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

absl::Status InferReshape(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "shape", {"ShapeTensor", "Shape"}));
  const SymbolicType x = op.Type("X");
  const Dims asked = op.attrs().SizeList("shape");
  if (asked.size() > kMaxRank)
    return WithContext(Validate(x.WithShape(asked)), "attribute 'shape'");
  const auto refuse = [&](std::string_view why) {
    return InvalidArgument("attribute 'shape' is ", ToString(asked), ": ", why);
  };
  if (std::ranges::count(asked, -1) > 1) return refuse("only one dimension can be -1");
  Dims shape = asked;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (asked[i] < -1) return refuse("a dimension is below -1");
    if (asked[i] == -1) shape[i] = 1;
    if (asked[i] != 0 || op.attrs().Bool("allow_zero")) continue;
    if (i >= x.shape.size()) return refuse("a 0 copies a dimension that X does not have");
    shape[i] = x.shape[i];
  }
  if (!WithinElementLimit(shape)) return refuse("its product overflows");
  if (const auto unknown = std::ranges::find(asked, -1); unknown != asked.end()) {
    if (Product(shape) == 0) return refuse("-1 is ambiguous beside a dimension of 0");
    shape[unknown - asked.begin()] = x.elements() / Product(shape);
  }
  if (Product(shape) != x.elements()) {
    return refuse(absl::StrCat("it does not hold X's ", x.elements(), " elements"));
  }
  op.SetView(x.WithShape(std::move(shape)));
  return absl::OkStatus();
}

absl::Status InferFlatten(OpContext& op) {
  Dims shape = PadToRank(op.Type("X").shape, 1);
  const int64_t rank = std::ssize(shape);
  ABSL_ASSIGN_OR_RETURN(const int64_t start,
                        ResolveAxis("start_axis", op.attrs().Int("start_axis"), rank));
  ABSL_ASSIGN_OR_RETURN(const int64_t stop,
                        ResolveAxis("stop_axis", op.attrs().Int("stop_axis"), rank));
  if (start > stop) {
    return InvalidArgument("attribute 'start_axis' is ", start, ", after 'stop_axis', ", stop);
  }
  shape[start] = Product(std::span(shape).subspan(start, stop - start + 1));
  shape.erase(shape.begin() + start + 1, shape.begin() + stop + 1);
  op.Replace(op.Reshape(op.Input("X"), shape));
  return absl::OkStatus();
}

absl::Status InferMatrix(OpContext& op) {
  const SymbolicType x = op.Type("X");
  int64_t axis = op.attrs().Int("axis");
  if (axis < -x.rank() || axis > x.rank()) {
    return OutOfRange("attribute 'axis' is ", axis, ", outside [", -x.rank(), ", ", x.rank(), "]");
  }
  if (axis < 0) axis += x.rank();
  const std::span dims(x.shape);
  op.Replace(op.Reshape(op.Input("X"), {Product(dims.first(axis)), Product(dims.subspan(axis))}));
  return absl::OkStatus();
}

absl::Status InferSqueeze(OpContext& op) {
  const Dims input = PadToRank(op.Type("X").shape, 1);
  const Ints& axes = op.attrs().IntList("axes");
  std::vector<bool> named(input.size(), axes.empty());
  for (const int64_t given : axes) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis("axes", given, std::ssize(input)));
    named[axis] = true;
  }
  Dims shape;
  for (size_t i = 0; i < input.size(); ++i) {
    if (!named[i] || input[i] != 1) shape.push_back(input[i]);
  }
  op.Replace(op.Reshape(op.Input("X"), shape));
  return absl::OkStatus();
}

absl::Status InferUnsqueeze(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "axes", {"AxesTensorList", "AxesTensor"}));
  SymbolicType type = op.Type("X");
  Ints axes = op.attrs().IntList("axes");
  if (op.attrs().Bool("axes_of_output")) {
    for (int64_t& axis : axes) {
      ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis("axes", axis, type.rank() + std::ssize(axes)));
    }
    std::ranges::sort(axes);
    if (const auto twice = std::ranges::adjacent_find(axes); twice != axes.end()) {
      return InvalidArgument("attribute 'axes' names axis ", *twice, " twice");
    }
  }
  for (const int64_t given : axes) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis("axes", given, type.rank() + 1));
    type.shape.insert(type.shape.begin() + axis, 1);
    ABSL_RETURN_IF_ERROR(Validate(type));
  }
  op.Replace(op.Reshape(op.Input("X"), type.shape));
  return absl::OkStatus();
}

OpSchema Reshaping(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "Any tensor.")
      .Output("Out", "X's elements, in the same order.")
      .Output("XShape", "Not computed.", kIntermediate);
}

}  // namespace

absl::Status RegisterReshapeOps(OpRegistry& registry) {
  return registry.AddAll({
      Reshaping("reshape2", "Gives a tensor another shape.")
          .Input("Shape", "Replaces `shape`.", kOptional | kPlanTime)
          .Input("ShapeTensor", "One tensor per dimension; replaces Shape and `shape`.",
                 kOptional | kDuplicable | kPlanTime)
          .Attr(IntsAttr("shape", "One -1 is inferred; a 0 copies X's dimension.").Default(Ints()))
          .Attr(BoolAttr("allow_zero", "A 0 means 0. Paddle has no such attribute.").Default(false))
          .Infer(InferReshape),
      Reshaping("flatten_contiguous_range", "Merges a range of dimensions into one.")
          .Attr(IntAttr("start_axis", "The first dimension of the range.").Default(1))
          .Attr(IntAttr("stop_axis", "The last dimension of the range.").Default(1))
          .Infer(InferFlatten),
      Reshaping("flatten2", "Makes a matrix of a tensor.")
          .Attr(IntAttr("axis", "The dimensions before it make the rows.").Default(1))
          .Infer(InferMatrix),
      Reshaping("squeeze2", "Removes dimensions of size 1.")
          .Attr(IntsAttr("axes", "Those to remove if they are 1; all, if empty.").Default(Ints()))
          .Infer(InferSqueeze),
      Reshaping("unsqueeze2", "Inserts dimensions of size 1.")
          .Input("AxesTensor", "Replaces `axes`.", kOptional | kPlanTime)
          .Input("AxesTensorList", "One tensor per axis; replaces AxesTensor and `axes`.",
                 kOptional | kDuplicable | kPlanTime)
          .Attr(IntsAttr("axes", "Where to insert, one after another.").Default(Ints()))
          .Attr(BoolAttr("axes_of_output",
                         "`axes` are positions in Out, in any order, as in ONNX. Paddle has no "
                         "such attribute.")
                    .Default(false))
          .Infer(InferUnsqueeze),
  });
}

}  // namespace opserve
