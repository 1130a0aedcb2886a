// Ops that put a border round a tensor.

#include "core/ops/padding.h"

#include <numeric>
#include <utility>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

struct Border {
  Dims before;
  Dims after;
};

absl::StatusOr<Border> ResolveBorder(const Attributes& attrs, int64_t rank) {
  Ints axes = attrs.IntList("axes");
  if (axes.empty()) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  const Dims paddings = attrs.SizeList("paddings");
  if (paddings.size() != 2 * axes.size()) {
    return InvalidArgument("attribute 'paddings' must have ", 2 * axes.size(), " values, not ",
                           paddings.size());
  }
  const bool by_side = attrs.Bool("by_side");
  Border border{Dims(rank, 0), Dims(rank, 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis("axes", axes[i], rank));
    border.before[axis] = paddings[by_side ? i : 2 * i];
    border.after[axis] = paddings[by_side ? axes.size() + i : 2 * i + 1];
  }
  return border;
}

absl::Status InferPad(OpContext& op) {
  const SymbolicType x = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(Border border, ResolveBorder(op.attrs(), x.rank()));
  const std::string mode = op.attrs().String("mode");
  if (op.Has("Value") && op.Type("Value").elements() != 1) {
    return InvalidArgument("input Value must hold one value, not ", op.Type("Value").elements());
  }
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Value"}));
  Dims shape;
  Dims starts;
  Dims ends;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.shape[axis];
    shape.push_back(size + border.before[axis] + border.after[axis]);
    starts.push_back(Max(-border.before[axis], 0));
    ends.push_back(size + Min(border.after[axis], 0));
    if (starts[axis] > ends[axis]) {
      return OutOfRange("attribute 'paddings' crops more than the ", size, " elements of axis ",
                        axis);
    }
    if (mode != "constant" && starts[axis] == ends[axis] && shape[axis] > 0) {
      return InvalidArgument("attribute 'mode' is ", Quote(mode), ", but axis ", axis,
                             " has no element to repeat");
    }
    border.before[axis] += starts[axis];
  }
  const ValueId cropped = op.Emit("slice", {op.Input("X")}, {{"starts", starts}, {"ends", ends}});
  if (op.Type(cropped).shape == shape) {
    op.Replace(cropped);
    return absl::OkStatus();
  }
  op.SetInput("X", cropped);
  op.SetInput("Value", op.Has("Value")
                           ? op.Reshape(op.Input("Value"), {})
                           : op.Constant(x.WithShape({}), {op.attrs().Float("pad_value")}));
  op.attrs() = {{"before", border.before}, {"mode", mode}};
  op.AddOutput(x.WithShape(std::move(shape)));
  return absl::OkStatus();
}

// `axes` are those of channels-first data, in the order of the attribute "paddings".
absl::Status PadSpace(OpContext& op, Ints axes, std::string_view value_name) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", std::ssize(axes) + 2));
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "paddings", {"Paddings"}));
  const Attributes& attrs = op.attrs();
  if (attrs.String("data_format").ends_with('C')) {
    for (int64_t& axis : axes) --axis;
  }
  const std::string& mode = attrs.String("mode");
  op.Replace(op.Emit("pad", {op.Input("X")},
                     {{"paddings", attrs.SizeList("paddings")},
                      {"axes", axes},
                      {"mode", mode == "edge" ? "replicate" : mode},
                      {"pad_value", attrs.Float(value_name)}}));
  return absl::OkStatus();
}

AttrSpec ModeAttr(std::string doc,
                  const Strings& choices = {"constant", "reflect", "replicate", "circular"}) {
  return StringAttr("mode", std::move(doc)).Default("constant").OneOf(choices);
}

}  // namespace

PadMode PadModeFromName(std::string_view name) {
  if (name == "reflect") return PadMode::kReflect;
  if (name == "replicate") return PadMode::kReplicate;
  return name == "circular" ? PadMode::kCircular : PadMode::kConstant;
}

absl::Status RegisterPaddingOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("pad")
          .Doc("Pads any axes. A negative amount crops, which happens first.")
          .Input("X", "Any tensor.")
          .Input("Value", "Replaces `pad_value`. Paddle has no such input.", kOptional)
          .Output("Out", "The padded tensor.")
          .Attr(IntsAttr("paddings", "Before and after, for one axis after another.")
                    .AtLeast(-kMaxElements)
                    .AtMost(kMaxElements))
          .Attr(FloatAttr("pad_value", "The constant.").Default(0.0))
          .Attr(ModeAttr("What the border holds. Paddle has no such attribute."))
          .Attr(IntsAttr("axes", "Those to pad; all, if empty. Paddle has no such attribute.")
                    .Default(Ints()))
          .Attr(BoolAttr("by_side",
                         "`paddings` has all amounts before, then all after, as in ONNX. Paddle "
                         "has no such attribute.")
                    .Default(false))
          .Properties(kMovesData | kHalfSafe)
          .Infer(InferPad),
      OpSchema("pad2d")
          .Doc("Pads images.")
          .Input("X", "A batch of images.")
          .Input("Paddings", "Replaces `paddings`.", kOptional | kPlanTime)
          .Output("Out", "The padded images.")
          .Attr(IntsAttr("paddings", "Top, bottom, left, right.").Default(Ints()))
          .Attr(FloatAttr("pad_value", "The constant.").Default(0.0))
          .Attr(ModeAttr("What the border holds.", {"constant", "reflect", "edge"}))
          .Attr(StringAttr("data_format", "The order of X's axes.")
                    .Default("NCHW")
                    .OneOf({"NCHW", "NHWC"}))
          .Infer([](OpContext& op) { return PadSpace(op, {2, 3}, "pad_value"); }),
      OpSchema("pad3d")
          .Doc("Pads volumes.")
          .Input("X", "A batch of volumes.")
          .Input("Paddings", "Replaces `paddings`.", kOptional | kPlanTime)
          .Output("Out", "The padded volumes.")
          .Attr(IntsAttr("paddings", "Left, right, top, bottom, front, back.").Default(Ints()))
          .Attr(FloatAttr("value", "The constant.").Default(0.0))
          .Attr(ModeAttr("What the border holds."))
          .Attr(StringAttr("data_format", "The order of X's axes.")
                    .Default("NCDHW")
                    .OneOf({"NCDHW", "NDHWC"}))
          .Infer([](OpContext& op) { return PadSpace(op, {4, 3, 2}, "value"); }),
  });
}

}  // namespace opserve
