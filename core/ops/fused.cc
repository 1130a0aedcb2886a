#include "core/ops/fused.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

absl::Status InferChannelGate(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(
      ExpectSameDType(op, {"X", "SqueezeFilter", "SqueezeBias", "ExciteFilter", "ExciteBias"}));
  for (const char* slot : {"X", "SqueezeFilter"}) ABSL_RETURN_IF_ERROR(ExpectRank(op, slot, 4));
  const SymbolicType x = op.Type("X");
  const Dim channels = x.shape[1];
  const Dim hidden = op.Type("SqueezeFilter").shape[0];
  if (ProductAfter(x.shape, 1) == 0) {
    return InvalidArgument("input X has an empty image of ", x.shape[2], "x", x.shape[3]);
  }
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "SqueezeFilter", {hidden, channels, 1, 1}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "SqueezeBias", {hidden}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "ExciteFilter", {channels, hidden, 1, 1}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "ExciteBias", {channels}));
  ABSL_RETURN_IF_ERROR(CheckWork({2, x.shape[0], channels, hidden}));
  op.AddOutput(x.WithShape({x.shape[0], channels, 1, 1}));
  return absl::OkStatus();
}

absl::Status InferInterleave(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X"}));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 4));
  SymbolicType type = op.Type("X");
  for (const ValueId piece : op.Inputs("X")) {
    if (op.Type(piece).shape == type.shape) continue;
    return InvalidArgument("input X has shapes ", ToString(type.shape), " and ",
                           ToString(op.Type(piece).shape), ", which differ");
  }
  const Ints& sections = op.attrs().IntList("sections");
  if (sections.size() != op.OutputCount("Out")) {
    return InvalidArgument("attribute 'sections' asks for ", sections.size(),
                           " pieces, but slot Out has ", op.OutputCount("Out"), " variables");
  }
  const Dim channels = type.shape[1] * std::ssize(op.Inputs("X"));
  if (channels == 0 || std::reduce(sections.begin(), sections.end()) != channels) {
    return InvalidArgument("attribute 'sections' is ", ToString(sections), ": it must add up to ",
                           channels, " channels, and to at least 1");
  }
  for (const int64_t section : sections) {
    type.shape[1] = section;
    op.AddOutput(type);
  }
  return absl::OkStatus();
}

absl::Status InferConcatEnlarged(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X"}));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 4));
  const Dims size = op.attrs().SizeList("size");
  Dims shape = {op.Type("X").shape[0], 0, size[0], size[1]};
  const auto divides = [](Dim part, Dim whole) { return part > 0 && whole % part == 0; };
  for (const ValueId piece : op.Inputs("X")) {
    const Dims from = op.Type(piece).shape;
    if (from.size() != 4 || from[0] != shape[0] || !divides(from[2], size[0]) ||
        !divides(from[3], size[1])) {
      return InvalidArgument("input X has shape ", ToString(from), ": it must hold ", shape[0],
                             " images whose sides divide attribute 'size', ", ToString(size));
    }
    if (shape[1] <= kMaxElements) shape[1] += from[1];
  }
  op.AddOutput(op.Type("X").WithShape(shape));
  return absl::OkStatus();
}

absl::Status InferResidualLayerNorm(OpContext& op) {
  const SymbolicType x = op.Type("X");
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Residual", "Scale", "Bias"}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Residual", x.shape));
  ABSL_ASSIGN_OR_RETURN(
      const int64_t axis,
      ResolveAxis("begin_norm_axis", op.attrs().Int("begin_norm_axis"), x.rank()));
  op.attrs().Set("begin_norm_axis", axis);
  for (const char* slot : {"Scale", "Bias"}) {
    ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, {ProductAfter(x.shape, axis - 1)}));
  }
  op.AddOutput(x.WithShape(x.shape));
  return absl::OkStatus();
}

absl::Status InferRmsNorm(OpContext& op) {
  const SymbolicType x = op.Type("X");
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Scale"}));
  if (x.rank() == 0) return InvalidArgument("input X must not be a scalar");
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Scale", {x.shape.back()}));
  op.AddOutput(x.WithShape(x.shape));
  return absl::OkStatus();
}

absl::Status InferRotaryEmbedding(OpContext& op) {
  const SymbolicType x = op.Type("X");
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Cos", "Sin"}));
  for (const char* slot : {"X", "Cos"}) ABSL_RETURN_IF_ERROR(ExpectRank(op, slot, 4));
  const Dims angles = op.Type("Cos").shape;
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Sin", angles));
  if (x.shape[3] % 2 != 0 || angles[3] != x.shape[3] ||
      Broadcast(angles, x.shape).value_or(Dims()) != x.shape) {
    return InvalidArgument("input Cos has shape ", ToString(angles), ": it must broadcast to X's ",
                           ToString(x.shape), ", and end in the same even size");
  }
  op.AddOutput(x.WithShape(x.shape));
  return absl::OkStatus();
}

}  // namespace

int64_t AngleOffset(const Shape& x, const Shape& angles, int64_t row) {
  const int64_t matrix = row / x[2] / x[1] % angles[0] * angles[1] + row / x[2] % x[1] % angles[1];
  return (matrix * angles[2] + row % x[2] % angles[2]) * angles[3];
}

Pointwise GateActivation(const Attributes& attrs) {
  const std::string& name = attrs.String("activation");
  return std::ranges::find_if(kGateActivations, [&](const auto& x) { return x.first == name; })
      ->second;
}

absl::Status RegisterFusedOps(OpRegistry& registry) {
  Strings activations;
  for (const auto& [name, step] : kGateActivations) activations.emplace_back(name);
  return registry.AddAll({
      OpSchema("channel_gate")
          .Doc("Squeeze-and-excite up to its last activation: each channel's mean, through two 1x1 "
               "convolutions.")
          .Input("X", "[N, C, H, W].")
          .Input("SqueezeFilter", "[hidden, C, 1, 1].")
          .Input("SqueezeBias", "[hidden].")
          .Input("ExciteFilter", "[C, hidden, 1, 1].")
          .Input("ExciteBias", "[C].")
          .Output("Out", "[N, C, 1, 1].")
          .Attr(StringAttr("activation", "Between the convolutions.")
                    .Default("relu")
                    .OneOf(activations))
          .Properties(kHalfSafe)
          .TestFloats({"X", "SqueezeFilter", "SqueezeBias", "ExciteFilter", "ExciteBias"},
                      ScaledByLastAxis)
          .Infer(InferChannelGate),
      OpSchema("interleave")
          .Doc("Takes a channel of each image in turn, and cuts the result into pieces: concat, "
               "shuffle and split in one.")
          .Input("X", "[N, C, H, W] tensors of one shape.", kDuplicable)
          .Output("Out", "The pieces.", kDuplicable)
          .Attr(IntsAttr("sections", "The channels of each piece.")
                    .GreaterThan(0)
                    .AtMost(std::numeric_limits<int32_t>::max()))
          .Properties(kMovesData | kHalfSafe)
          .Infer(InferInterleave),
      OpSchema("concat_enlarged")
          .Doc("Joins the channels of images, having brought them to one size by repeating pixels.")
          .Input("X", "[N, C, H, W] tensors whose H and W divide `size`.", kDuplicable)
          .Output("Out", "The joined images.")
          .Attr(IntsAttr("size", "[height, width] of Out.").Length({2}).GreaterThan(0))
          .Properties(kMovesData | kHalfSafe)
          .Infer(InferConcatEnlarged),
      OpSchema("residual_layer_norm")
          .Doc("layer_norm of X + Residual.")
          .Input("X", "Any tensor.")
          .Input("Residual", "Of X's shape.")
          .Input("Scale", "One factor per normalised element, as a list.", kOptional)
          .Input("Bias", "One offset per normalised element, as a list.", kOptional)
          .Output("Y", "Of X's shape and dtype.")
          .Attr(FloatAttr("epsilon", "Added to the variance.").Default(1e-5).AtLeast(0))
          .Attr(IntAttr("begin_norm_axis", "The first normalised dimension.").Default(1))
          .Properties(kHalfSafe | kNormalizes)
          .Infer(InferResidualLayerNorm),
      OpSchema("rms_norm")
          .Doc("Divides X by the root of the mean of its squares along the last dimension.")
          .Input("X", "Any tensor but a scalar.")
          .Input("Scale", "One factor per element of that dimension.", kOptional)
          .Output("Y", "Of X's shape and dtype.")
          .Attr(FloatAttr("epsilon", "Added to the mean.").Default(1e-5).AtLeast(0))
          .Infer(InferRmsNorm),
      OpSchema("rotary_embedding")
          .Doc("X * Cos + concat(-b, a) * Sin, where a and b are the halves of X's last dimension.")
          .Input("X", "Four dimensions, of which the last has an even size.")
          .Input("Cos", "Broadcasts to X, and has its last size.")
          .Input("Sin", "Of the shape of Cos.")
          .Output("Out", "Of X's shape and dtype.")
          .Infer(InferRotaryEmbedding),
  });
}

}  // namespace opserve
