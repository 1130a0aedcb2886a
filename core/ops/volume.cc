// Convolutions over any number of axes. All decompose into conv2d or conv2d_transpose: one axis
// gains a second of size 1, and each axis beyond two moves its taps into the channels.

#include <algorithm>
#include <utility>

#include "core/ops/layers.h"
#include "core/ops/ops.h"
#include "core/ops/quantization.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/window_nd.h"

namespace opserve {
namespace {

struct Convolution {
  ValueId input;
  ValueId filter;
  ValueId bias;
  int64_t groups;
  SymbolicWindowNd window;
  std::vector<ValueId> zero_points;  // Those of the input and the filter, if they are quantised.
};

// Swaps dimensions 1 and 2 of `value`, seen as `shape`, and gives the result the shape `result`.
ValueId SwapMiddle(OpContext& op, ValueId value, const Dims& shape, const Dims& result) {
  return op.Reshape(Transposed(op, op.Reshape(value, shape), {0, 2, 1, 3}), result);
}

// The attributes that slide `axis` down the rows of an image.
Attributes DownRows(const SymbolicAxis& axis) {
  Attributes attrs;
  WriteWindowNd({axis, SymbolicAxis()}, attrs);
  return attrs;
}

absl::StatusOr<ValueId> EmitPlanar(OpContext& op, const Convolution& conv, bool transposed) {
  const SymbolicWindow window = AsPlanar(conv.window);
  const auto& [down, across] = window;
  const Dims x = op.Type(conv.input).shape;
  const Dims w = op.Type(conv.filter).shape;
  Attributes attrs = PlanarAttrs(window);
  attrs.SetSizeList("dilations", {down.dilation, across.dilation});
  attrs.Set("groups", conv.groups);
  if (transposed) attrs.SetSizeList("output_size", {down.output, across.output});
  std::vector<ValueId> inputs = {op.Reshape(conv.input, {x[0], x[1], down.input, across.input}),
                                 op.Reshape(conv.filter, {w[0], w[1], down.kernel, across.kernel})};
  inputs.insert(inputs.end(), conv.zero_points.begin(), conv.zero_points.end());
  inputs.push_back(conv.bias);
  const char* const forward = conv.zero_points.empty() ? "conv2d" : "quantized_conv2d";
  const ValueId y = op.Emit(transposed ? "conv2d_transpose" : forward, inputs, attrs);
  ABSL_RETURN_IF_ERROR(op.status());
  return op.Reshape(y,
                    BatchOf(x[0], op.Type(y).shape[1], Along(conv.window, &SymbolicAxis::output)));
}

// The convolution over the other axes, whose filter has the first axis' taps in its channels.
Convolution WithoutFirstAxis(OpContext& op, Convolution conv) {
  const Dims w = op.Type(conv.filter).shape;
  conv.window.erase(conv.window.begin());
  conv.filter = op.Reshape(conv.filter,
                           BatchOf(w[0], w[1] * w[2], Along(conv.window, &SymbolicAxis::kernel)));
  return conv;
}

absl::StatusOr<ValueId> EmitForward(OpContext& op, const Convolution& conv) {
  ABSL_RETURN_IF_ERROR(op.status());
  if (conv.window.size() <= 2) return EmitPlanar(op, conv, false);
  const SymbolicAxis& depth = conv.window[0];
  const Dims x = op.Type(conv.input).shape;
  const Dim pixels = ProductAfter(x, 2);
  if (pixels == 0) return Unimplemented("input Input has the empty shape ", ToString(x));
  const ValueId slices =
      op.Emit("unfold_nd", {op.Reshape(conv.input, {x[0], x[1], x[2], pixels})}, DownRows(depth));
  ABSL_RETURN_IF_ERROR(op.status());
  const Dim stacked = x[1] * depth.kernel;
  Convolution rest = WithoutFirstAxis(op, conv);
  rest.input =
      SwapMiddle(op, slices, {x[0], stacked, depth.output, pixels},
                 BatchOf(x[0] * depth.output, stacked, Along(rest.window, &SymbolicAxis::input)));
  ABSL_ASSIGN_OR_RETURN(const ValueId y, EmitForward(op, rest));
  ABSL_RETURN_IF_ERROR(op.status());
  const Dims planes = op.Type(y).shape;
  return SwapMiddle(op, y, {x[0], depth.output, planes[1], ProductAfter(planes, 1)},
                    BatchOf(x[0], planes[1], Along(conv.window, &SymbolicAxis::output)));
}

absl::StatusOr<ValueId> EmitTransposed(OpContext& op, const Convolution& conv) {
  ABSL_RETURN_IF_ERROR(op.status());
  if (conv.window.size() <= 2) return EmitPlanar(op, conv, true);
  const SymbolicAxis& depth = conv.window[0];
  if (depth.output + depth.pad_before + depth.pad_after >=
      depth.input * depth.stride + depth.extent()) {
    return Unimplemented("an output of depth ", depth.output, " is a whole stride or more larger ",
                         "than the convolution reaches");
  }
  const Dims x = op.Type(conv.input).shape;
  Convolution rest = WithoutFirstAxis(op, conv);
  rest.bias = kNoValue;
  rest.input = SwapMiddle(op, conv.input, {x[0], x[1], x[2], ProductAfter(x, 2)},
                          BatchOf(x[0] * x[2], x[1], Along(rest.window, &SymbolicAxis::input)));
  ABSL_ASSIGN_OR_RETURN(ValueId y, EmitTransposed(op, rest));
  ABSL_RETURN_IF_ERROR(op.status());
  const Dims planes = op.Type(y).shape;
  const Dim pixels = ProductAfter(planes, 1);
  const Dim channels = planes[1] / depth.kernel;
  ABSL_RETURN_IF_ERROR(conv.bias == kNoValue ? absl::OkStatus()
                                             : ExpectShape(op, "Bias", {channels}));
  if (!WithinElementLimit(Dims{x[2], pixels})) return InvalidArgument("the output is too large");
  y = SwapMiddle(op, y, {x[0], x[2], planes[1], pixels}, {x[0], planes[1], x[2] * pixels});
  Attributes attrs = DownRows(depth);
  attrs.SetSizeList("image_shape", {depth.output, pixels});
  y = op.Reshape(op.Emit("fold_nd", {y}, attrs),
                 BatchOf(x[0], channels, Along(conv.window, &SymbolicAxis::output)));
  return conv.bias == kNoValue ? y : op.Emit("elementwise_add", {y, conv.bias}, {{"axis", 1}});
}

absl::StatusOr<Convolution> ReadOperands(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRankAtLeast(op, "Input", 3));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Filter", op.Type("Input").rank()));
  return Convolution{
      op.Input("Input"), op.Input("Filter"), op.Input("Bias"), op.attrs().Int("groups"), {}};
}

absl::Status InferConvNd(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(Convolution conv, ReadOperands(op));
  ABSL_ASSIGN_OR_RETURN(conv.window, SlideWindowNd(op.attrs(), SpatialDims(op.Type("Input").shape),
                                                   SpatialDims(op.Type("Filter").shape)));
  ABSL_ASSIGN_OR_RETURN(const ValueId y, EmitForward(op, conv));
  op.Replace(y);
  return absl::OkStatus();
}

absl::Status InferConvInteger(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(Convolution conv, ReadOperands(op));
  ABSL_ASSIGN_OR_RETURN(conv.window, SlideWindowNd(op.attrs(), SpatialDims(op.Type("Input").shape),
                                                   SpatialDims(op.Type("Filter").shape)));
  for (const std::string slot : {"Input", "Filter"}) {
    const std::string zero = slot + "ZeroPoint";
    ABSL_RETURN_IF_ERROR(ExpectBytes(op, slot));
    ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {slot, zero}));
    conv.zero_points.push_back(op.Has(zero) ? op.Input(zero)
                                            : op.IntConstant({op.Type(slot).dtype, {}}, {0}));
  }
  ABSL_RETURN_IF_ERROR(op.status());
  if (conv.window.size() > 2 || !op.ConstantOf(conv.filter) ||
      !op.ConstantOf(conv.zero_points[1])) {
    // float64 holds every sum exactly.
    const auto centered = [&](ValueId x, ValueId zero) {
      return op.Emit("elementwise_sub",
                     {Cast(op, x, DType::kFloat64), Cast(op, zero, DType::kFloat64)},
                     {{"axis", int64_t{0}}});
    };
    conv.input = centered(conv.input, op.Reshape(conv.zero_points[0], {}));
    conv.filter = centered(conv.filter, conv.zero_points[1]);
    if (conv.bias != kNoValue) conv.bias = Cast(op, conv.bias, DType::kFloat64);
    conv.zero_points.clear();
  }
  ABSL_ASSIGN_OR_RETURN(const ValueId y, EmitForward(op, conv));
  op.Replace(Cast(op, y, DType::kInt32));
  return absl::OkStatus();
}

absl::Status InferConvTransposeNd(OpContext& op) {
  const Attributes& attrs = op.attrs();
  ABSL_ASSIGN_OR_RETURN(Convolution conv, ReadOperands(op));
  ABSL_ASSIGN_OR_RETURN(conv.window, ReadWindowNd(attrs, SpatialDims(op.Type("Input").shape),
                                                  SpatialDims(op.Type("Filter").shape)));
  const size_t rank = conv.window.size();
  Dims sizes = attrs.SizeList("output_shape");
  if (sizes.size() == rank + 2) {
    sizes = SpatialDims(sizes);
  } else {
    ABSL_RETURN_IF_ERROR(ExpectLength(attrs, "output_shape", rank));
  }
  ABSL_RETURN_IF_ERROR(ExpectLength(attrs, "output_padding", rank));
  const Ints& extras = attrs.IntList("output_padding");
  const std::string& auto_pad = attrs.String("auto_pad");
  for (size_t i = 0; i < rank; ++i) {
    SymbolicAxis& axis = conv.window[i];
    const Dim reach = (axis.input - 1) * axis.stride + axis.extent();
    const Dim unpadded = reach + (extras.empty() ? 0 : extras[i]);
    if (sizes.empty() && !auto_pad.starts_with("SAME")) {
      if (auto_pad == "VALID") SplitPadding(axis, 0, true);
      axis.output = unpadded - axis.pad_before - axis.pad_after;
    } else {
      // As in ONNX Runtime, SAME only ever crops, even if the kernel is shorter than the stride.
      axis.output = sizes.empty() ? Min(axis.input * axis.stride, unpadded) : sizes[i];
      SplitPadding(axis, unpadded - axis.output, auto_pad == "SAME_UPPER");
    }
    if (axis.input == 0 || axis.output <= 0) {
      return InvalidArgument("an input of ", axis.input, " with attribute 'pads' ",
                             ToString(attrs.IntList("pads")), " leaves no output");
    }
    axis.pad_after = Max(reach - axis.pad_before - axis.output, 0);
  }
  ABSL_ASSIGN_OR_RETURN(const ValueId y, EmitTransposed(op, conv));
  op.Replace(y);
  return absl::OkStatus();
}

// Paddle's window, for both of its 3-D convolutions.
absl::StatusOr<SymbolicWindowNd> ReadVolumeWindow(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Input", 5));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Filter", 5));
  return ResolveVolumeWindow(op.attrs(), op.Type("Input").shape,
                             SpatialDims(op.Type("Filter").shape));
}

absl::Status InferConv3d(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const SymbolicWindowNd window, ReadVolumeWindow(op));
  Attributes attrs = {{"groups", op.attrs().Int("groups")}};
  WriteWindowNd(window, attrs);
  op.Replace(op.Emit("conv_nd", {op.Input("Input"), op.Input("Filter")}, attrs));
  return absl::OkStatus();
}

absl::Status InferConv3dTranspose(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const SymbolicWindowNd window, ReadVolumeWindow(op));
  Dims extras = op.attrs().SizeList("output_padding");
  if (Dims sizes = op.attrs().SizeList("output_size"); !sizes.empty()) {
    for (size_t i = 0; i < sizes.size(); ++i) {
      const SymbolicAxis& axis = window[i];
      sizes[i] -= (axis.input - 1) * axis.stride + axis.extent() - axis.pad_before - axis.pad_after;
      if (sizes[i] < 0) return InvalidArgument("attribute 'output_size' is too small on axis ", i);
    }
    extras = sizes;
  }
  Attributes attrs = {{"groups", op.attrs().Int("groups")}, {"output_padding", extras}};
  WriteWindowNd(window, attrs);
  op.Replace(op.Emit("conv_transpose_nd", {op.Input("Input"), op.Input("Filter")}, attrs));
  return absl::OkStatus();
}

OpSchema Conv(std::string name, std::string doc, bool transposed) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("Input", "[batch, channels, spatial dimensions...].")
      .Input("Filter", transposed ? "[input channels, output channels / groups, kernel...]."
                                  : "[output channels, input channels / groups, kernel...].")
      .Output("Output", "In Input's format.")
      .Attr(IntAttr("groups", "Splits the channels into independent groups.")
                .Default(1)
                .GreaterThan(0)
                .AtMost(kMaxWindowSetting))
      .Heavy();
}

OpSchema ConvNd(std::string name, std::string doc, bool transposed) {
  return WithWindowAttrs(Conv(std::move(name), std::move(doc), transposed))
      .Input("Bias", "One value per output channel.", kOptional);
}

OpSchema Conv3d(std::string name, std::string doc, bool transposed) {
  return WithVolumeAttrs(Conv(std::move(name), std::move(doc), transposed))
      .Attr(TripleAttr("dilations", "The distance between the kernel's taps."))
      .Attr(PaddingAlgorithmAttr())
      .Attr(ChannelOrderAttr("data_format"));
}

}  // namespace

absl::Status RegisterVolumeOps(OpRegistry& registry) {
  ABSL_RETURN_IF_ERROR(registry.AddAll(PatchOps()));
  ABSL_RETURN_IF_ERROR(registry.AddAll(PoolNdOps()));
  return registry.AddAll({
      ConvNd("conv_nd", "Convolution over any number of axes, as in ONNX.", false)
          .Infer(InferConvNd),
      ConvNd("conv_integer", "conv_nd of int8 or uint8 less their zero points, exactly, in int32.",
             false)
          .Input("InputZeroPoint", "One value of Input's dtype.", kOptional)
          .Input("FilterZeroPoint", "Of Filter's dtype: one value, or one per output channel.",
                 kOptional)
          .Infer(InferConvInteger),
      ConvNd("conv_transpose_nd", "Transposed convolution over any number of axes, as in ONNX.",
             true)
          .Attr(SettingsAttr("output_padding", "Extra cells at the end of each axis.", 0))
          .Attr(SizesAttr("output_shape", "The output's spatial size; replaces `pads`."))
          .Infer(InferConvTransposeNd),
      Conv3d("conv3d", "Three-dimensional convolution.", false)
          .Infer(InEitherOrder("Input", "data_format", InferConv3d)),
      Conv3d("conv3d_transpose", "Three-dimensional transposed convolution.", true)
          .Attr(SettingsAttr("output_padding", "Extra cells at the end of each axis.", 0)
                    .Length({0, 3}))
          .Attr(SizesAttr("output_size", "The output's spatial size; replaces `output_padding`.")
                    .Length({0, 3}))
          .Infer(InEitherOrder("Input", "data_format", InferConv3dTranspose)),
  });
}

}  // namespace opserve
