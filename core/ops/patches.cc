// Ops that lay the windows of an image out as columns, and back.

#include <utility>

#include "core/ops/layers.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/window_nd.h"

namespace opserve {
namespace {

absl::Status ExpectWithinLimit(const Dims& shape) {
  if (WithinElementLimit(shape)) return absl::OkStatus();
  return ResourceExhausted("windows of shape ", ToString(shape),
                           " would pass any memory limit (--max-memory)");
}

// Stores the number of windows along each axis in the attribute "positions", for the kernels.
absl::StatusOr<SymbolicWindowNd> ResolvePatches(Attributes& attrs, const Dims& image,
                                                Dim channels) {
  ABSL_ASSIGN_OR_RETURN(SymbolicWindowNd window,
                        SlideWindowNd(attrs, image, attrs.IntList("kernel_shape")));
  Dims columns = {channels};
  for (const SymbolicAxis& axis : window) columns.insert(columns.end(), {axis.kernel, axis.output});
  ABSL_RETURN_IF_ERROR(ExpectWithinLimit(columns));
  WriteWindowNd(window, attrs);
  attrs.SetSizeList("positions", Along(window, &SymbolicAxis::output));
  return window;
}

absl::Status InferUnfoldNd(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRankAtLeast(op, "X", 3));
  const SymbolicType x = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(const SymbolicWindowNd window,
                        ResolvePatches(op.attrs(), SpatialDims(x.shape), x.shape[1]));
  op.AddOutput(x.WithShape({x.shape[0], x.shape[1] * Product(Along(window, &SymbolicAxis::kernel)),
                            Product(Along(window, &SymbolicAxis::output))}));
  return absl::OkStatus();
}

absl::Status InferFoldNd(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 3));
  const SymbolicType x = op.Type("X");
  const Dims image = op.attrs().SizeList("image_shape");
  if (image.empty()) return InvalidArgument("attribute 'image_shape' is empty");
  ABSL_ASSIGN_OR_RETURN(const SymbolicWindowNd window, ResolvePatches(op.attrs(), image, 1));
  const Dim taps = Product(Along(window, &SymbolicAxis::kernel));
  const Dim positions = Product(Along(window, &SymbolicAxis::output));
  if (x.shape[1] % taps != 0 || x.shape[2] != positions) {
    return InvalidArgument("input X must have shape [batch, channels * ", taps, ", ", positions,
                           "], not ", ToString(x.shape));
  }
  op.AddOutput(x.WithShape(BatchOf(x.shape[0], x.shape[1] / taps, image)));
  return absl::OkStatus();
}

// The window of Paddle's 2-D ops whose paddings are [top, left, bottom, right], or one pair.
Attributes PatchAttrs(const Attributes& given, const Dims& kernel) {
  Ints pads = given.IntList("paddings");
  if (pads.size() == 2) pads = {pads[0], pads[1], pads[0], pads[1]};
  return {{"kernel_shape", kernel},
          {"strides", given.IntList("strides")},
          {"dilations", given.IntList("dilations")},
          {"pads", pads}};
}

absl::Status InferUnfold(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 4));
  op.Replace(op.Emit("unfold_nd", {op.Input("X")},
                     PatchAttrs(op.attrs(), op.attrs().IntList("kernel_sizes"))));
  return absl::OkStatus();
}

absl::Status InferFold(OpContext& op) {
  Attributes attrs = PatchAttrs(op.attrs(), op.attrs().IntList("kernel_sizes"));
  attrs.SetSizeList("image_shape", op.attrs().SizeList("output_sizes"));
  op.Replace(op.Emit("fold_nd", {op.Input("X")}, attrs));
  return absl::OkStatus();
}

absl::Status InferDeformableUnfold(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Input"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Input", "Offset", "Mask"}));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Input", 4));
  const SymbolicType x = op.Type("Input");
  const int64_t groups = op.attrs().Int("deformable_groups");
  if (x.shape[1] == 0 || x.shape[1] % groups != 0) {
    return InvalidArgument("attribute 'deformable_groups' is ", groups,
                           ", which does not divide Input's ", x.shape[1], " channels");
  }
  ABSL_ASSIGN_OR_RETURN(const SymbolicWindowNd window,
                        ResolvePatches(op.attrs(), SpatialDims(x.shape), x.shape[1]));
  const Dim taps = window[0].kernel * window[1].kernel;
  const auto maps = [&](Dim count) {
    return Dims{x.shape[0], count * taps, window[0].output, window[1].output};
  };
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Offset", maps(2 * groups)));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Mask", maps(groups)));
  op.AddOutput(x.WithShape(maps(x.shape[1])));
  return absl::OkStatus();
}

absl::Status InferDeformableConv(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Filter", 4));
  const Dims w = op.Type("Filter").shape;
  Attributes attrs = PatchAttrs(op.attrs(), SpatialDims(w));
  attrs.Set("deformable_groups", op.attrs().Int("deformable_groups"));
  const ValueId columns = op.Emit("deformable_unfold",
                                  {op.Input("Input"), op.Input("Offset"), op.Input("Mask")}, attrs);
  const ValueId filter = op.Reshape(op.Input("Filter"), {w[0], ProductAfter(w, 0), 1, 1});
  op.Replace(op.Emit("conv2d", {columns, filter, op.Input("Bias")},
                     {{"groups", op.attrs().Int("groups")}}));
  return absl::OkStatus();
}

OpSchema WithPatchAttrs(OpSchema schema) {
  return schema.Attr(PairAttr("strides", "The step down and across.").Default(Ints{1, 1}))
      .Attr(SettingsAttr("paddings", "[height, width], or [top, left, bottom, right].", 0)
                .Length({2, 4})
                .Default(Ints{0, 0}))
      .Attr(PairAttr("dilations", "The distance between the kernel's taps.").Default(Ints{1, 1}));
}

OpSchema Deformable(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("Input", "A batch of [N,C,H,W] images.")
      .Input("Offset", "For each group and tap, two maps of shifts: down and across.")
      .Input("Mask", "For each group and tap, a map of factors.", kOptional)
      .Attr(IntAttr("deformable_groups", "The groups of channels that share offsets.")
                .Default(1)
                .GreaterThan(0));
}

OpSchema DeformableConv(std::string name) {
  return WithPatchAttrs(Deformable(std::move(name), "Convolution whose taps are shifted."))
      .Input("Filter", "[output channels, input channels / groups, height, width].")
      .Input("Bias", "One value per output channel.", kOptional)
      .Output("Output", "A batch of images.")
      .Attr(IntAttr("groups", "Splits the channels into independent groups.").Default(1))
      .Attr(IntAttr("im2col_step", "Unused.").Default(64))
      .Heavy()
      .Infer(InferDeformableConv);
}

}  // namespace

std::vector<OpSchema> PatchOps() {
  const std::string columns = "[batch, channels * taps, windows].";
  return {
      WithWindowAttrs(OpSchema("unfold_nd"))
          .Doc("Lays each window of an image of any rank out as a column.")
          .Input("X", "[batch, channels, spatial dimensions...].")
          .Output("Y", columns)
          .Properties(kMovesData)
          .Infer(InferUnfoldNd),
      WithWindowAttrs(OpSchema("fold_nd"))
          .Doc("Adds columns up into the windows of an image of any rank.")
          .Input("X", columns)
          .Output("Y", "[batch, channels, image_shape...].")
          .Attr(SizesAttr("image_shape", "The output's spatial size."))
          .Infer(InferFoldNd),
      WithPatchAttrs(OpSchema("unfold"))
          .Doc("Lays each window of an image out as a column.")
          .Input("X", "A batch of [N,C,H,W] images.")
          .Output("Y", columns)
          .Attr(PairAttr("kernel_sizes", "The window's [height, width]."))
          .Infer(InferUnfold),
      WithPatchAttrs(OpSchema("fold"))
          .Doc("Adds columns up into the windows of an image.")
          .Input("X", columns)
          .Output("Y", "A batch of [N,C,H,W] images.")
          .Attr(PairAttr("kernel_sizes", "The window's [height, width]."))
          .Attr(PairAttr("output_sizes", "The image's [height, width]."))
          .Infer(InferFold),
      WithWindowAttrs(Deformable("deformable_unfold", "Samples shifted taps bilinearly."))
          .Output("Y", "[batch, channels * taps, windows down, windows across].")
          .Infer(InferDeformableUnfold),
      DeformableConv("deformable_conv"),
      DeformableConv("deformable_conv_v1"),
  };
}

}  // namespace opserve
