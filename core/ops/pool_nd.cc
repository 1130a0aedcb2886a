// Pooling over any number of axes. Whatever pool2d can do is left to it.

#include <algorithm>
#include <limits>
#include <utility>

#include "core/ops/layers.h"
#include "core/ops/quantization.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/window_nd.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

// The padding after the input that the last window reaches into.
Dim Overhang(const SymbolicAxis& axis) {
  return Max((axis.output - 1) * axis.stride + axis.extent() - axis.input - axis.pad_before, 0);
}

bool Pool2dAgrees(const SymbolicWindowNd& window, bool counts_padding) {
  return window.size() <= 2 && std::ranges::all_of(window, [&](const SymbolicAxis& axis) {
           // pool2d takes the padding after the image to be as wide as that before it.
           return axis.dilation == 1 &&
                  (!counts_padding ||
                   Min(Overhang(axis), axis.pad_before) == Min(Overhang(axis), axis.pad_after));
         });
}

ValueId EmitPool2d(OpContext& op, const std::string& kind, const SymbolicWindowNd& window,
                   bool counts_padding) {
  const Dims x = op.Type("X").shape;
  SymbolicWindow planar = AsPlanar(window);
  for (SymbolicAxis& axis : planar) axis.pad_after = Overhang(axis);
  Attributes attrs = PlanarAttrs(planar);
  attrs.Set("pooling_type", kind);
  attrs.SetSizeList("ksize", {planar[0].kernel, planar[1].kernel});
  attrs.Set("exclusive", !counts_padding);
  const ValueId image = op.Reshape(op.Input("X"), {x[0], x[1], planar[0].input, planar[1].input});
  return op.Reshape(op.Emit("pool2d", {image}, attrs),
                    BatchOf(x[0], x[1], Along(window, &SymbolicAxis::output)));
}

ValueId EmitGlobalPool2d(OpContext& op, const std::string& kind) {
  const Dims x = op.Type("X").shape;
  const ValueId image = op.Reshape(op.Input("X"), {x[0], x[1], x[2], ProductAfter(x, 2)});
  const ValueId y = op.Emit("pool2d", {image}, {{"pooling_type", kind}, {"global_pooling", true}});
  return op.Reshape(y, BatchOf(x[0], x[1], Dims(x.size() - 2, 1)));
}

absl::StatusOr<SymbolicWindowNd> ResolvePoolWindow(Attributes& attrs, const Dims& input) {
  if (attrs.Bool("global_pooling")) {
    attrs.Set("adaptive", true);
    attrs.Set("kernel_shape", Ints(input.size(), 1));
  }
  const Ints& kernel = attrs.IntList("kernel_shape");
  if (!attrs.Bool("adaptive")) {
    return SlideWindowNd(
        attrs, input, kernel,
        attrs.Bool("ceil_mode") ? Overhanging::kLastWindow : Overhanging::kOnlyWindow);
  }
  ABSL_ASSIGN_OR_RETURN(SymbolicWindowNd window, ReadWindowNd(attrs, input, kernel));
  for (SymbolicAxis& axis : window) axis.output = axis.kernel;
  return window;
}

absl::Status InferPoolNd(OpContext& op, const std::string& kind) {
  ABSL_RETURN_IF_ERROR(ExpectRankAtLeast(op, "X", 3));
  Attributes& attrs = op.attrs();
  const SymbolicType x = op.Type("X");
  ABSL_RETURN_IF_ERROR(kind == "max" ? ExpectNumber(op, "X") : ExpectFloat(op, "X"));
  if (ProductAfter(x.shape, 1) == 0) {
    return InvalidArgument("input X has an empty image of ", ToString(SpatialDims(x.shape)));
  }
  const bool indexed = kind == "max" && op.OutputCount("Indices") > 0;
  ABSL_ASSIGN_OR_RETURN(SymbolicWindowNd window, ResolvePoolWindow(attrs, SpatialDims(x.shape)));
  if (kind == "avg" && attrs.Bool("count_overhang") && !attrs.Bool("adaptive")) {
    for (SymbolicAxis& axis : window) axis.pad_after = Max(axis.pad_after, Overhang(axis));
  }
  const auto is_padded = [](const SymbolicAxis& axis) { return axis.padded() > axis.input; };
  const bool counts_padding =
      kind == "avg" && attrs.Bool("count_include_pad") && std::ranges::any_of(window, is_padded);
  const bool ordinary = (IsFloat(x.dtype) || IsByte(x.dtype)) && kind != "lp" && !indexed;
  if (ordinary && attrs.Bool("global_pooling")) {
    op.Replace(EmitGlobalPool2d(op, kind));
  } else if (ordinary && !attrs.Bool("adaptive") && Pool2dAgrees(window, counts_padding)) {
    op.Replace(EmitPool2d(op, kind, window, counts_padding));
  } else {
    ABSL_RETURN_IF_ERROR(CheckPoolingWork(x.shape, window, attrs.Bool("adaptive")));
    WriteWindowNd(window, attrs);
    const Dims shape = BatchOf(x.shape[0], x.shape[1], Along(window, &SymbolicAxis::output));
    op.AddOutput(x.WithShape(shape));
    if (indexed) op.AddOutput({DType::kInt64, shape});
  }
  return absl::OkStatus();
}

// Pools each depth slice first, and then pools those results along the depth.
absl::Status InferPool3d(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 5));
  const Dims x = op.Type("X").shape;
  if (op.attrs().Bool("global_pooling")) {
    op.Replace(EmitGlobalPool2d(op, op.attrs().String("pooling_type")));
    return absl::OkStatus();
  }
  const Ints kernel = op.attrs().IntList("ksize");
  if (kernel.empty()) return InvalidArgument("attribute 'ksize' must hold 3 values, not 0");
  const SymbolicWindowNd window = ResolveVolumeWindow(op.attrs(), x, kernel);
  const auto pool = [&](ValueId value, const Dims& shape, const SymbolicWindow& planar) {
    Attributes attrs = PlanarAttrs(planar);
    attrs.SetSizeList("ksize", {planar[0].kernel, planar[1].kernel});
    for (const char* name : {"pooling_type", "adaptive", "exclusive", "ceil_mode"}) {
      attrs.Set(name, *op.attrs().Find(name));
    }
    return op.Emit("pool2d", {op.Reshape(value, shape)}, attrs);
  };
  ValueId y = pool(op.Input("X"), {x[0], x[1] * x[2], x[3], x[4]}, {window[1], window[2]});
  ABSL_RETURN_IF_ERROR(op.status());
  const Dims slices = op.Type(y).shape;
  const Dim pixels = slices[2] * slices[3];
  const SymbolicAxis unchanged{.kernel = op.attrs().Bool("adaptive") ? pixels : 1};
  y = pool(y, {x[0], x[1], x[2], pixels}, {window[0], unchanged});
  ABSL_RETURN_IF_ERROR(op.status());
  op.Replace(op.Reshape(y, {x[0], x[1], op.Type(y).shape[2], slices[2], slices[3]}));
  return absl::OkStatus();
}

// Out and Mask are separate ops, so that an unread Mask costs nothing.
absl::Status InferPoolWithIndex(OpContext& op, int64_t rank) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", rank + 2));
  const Attributes& given = op.attrs();
  const Dims x = op.Type("X").shape;
  if (ProductAfter(x, 1) > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument("input X has more cells in a channel than int32 can index");
  }
  Attributes attrs = {{"pooling_type", "max"}};
  for (const char* name :
       {"ksize", "strides", "paddings", "global_pooling", "adaptive", "ceil_mode"}) {
    attrs.Set(name, *given.Find(name));
  }
  const ValueId y = op.Emit(rank == 2 ? "pool2d" : "pool3d", {op.Input("X")}, attrs);
  ABSL_RETURN_IF_ERROR(op.status());
  op.Replace(y);
  if (op.OutputCount("Mask") == 0) return absl::OkStatus();
  const Dims output = SpatialDims(op.Type(y).shape);
  const bool adaptive = given.Bool("adaptive") || given.Bool("global_pooling");
  SymbolicWindowNd window(rank);
  for (int64_t i = 0; i < rank; ++i) {
    SymbolicAxis& axis = window[i];
    axis = {.input = x[2 + i], .output = output[i], .kernel = output[i]};
    if (adaptive) continue;
    axis.kernel = given.IntList("ksize")[i];
    axis.stride = given.IntList("strides")[i];
    axis.pad_before = given.IntList("paddings")[i];
    axis.pad_after = Overhang(axis);
  }
  attrs = {{"adaptive", adaptive}, {"index_order", "within_channel"}};
  WriteWindowNd(window, attrs);
  op.Replace(Cast(op, op.EmitAll("max_pool_nd", {op.Input("X")}, attrs).back(), DType::kInt32));
  return absl::OkStatus();
}

absl::Status InferMaxUnpool(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRankAtLeast(op, "X", 3));
  const SymbolicType x = op.Type("X");
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Indices", x.shape));
  if (const DType dtype = op.Type("Indices").dtype; dtype != DType::kInt64) {
    return InvalidArgument("input Indices must be int64, not ", Name(dtype));
  }
  const Attributes& attrs = op.attrs();
  if (attrs.String("auto_pad") != "NOTSET") return Unimplemented("attribute 'auto_pad' is set");
  ABSL_ASSIGN_OR_RETURN(const SymbolicWindowNd window,
                        ReadWindowNd(attrs, SpatialDims(x.shape), attrs.IntList("kernel_shape")));
  Dims shape = {x.shape[0], x.shape[1]};
  for (const SymbolicAxis& axis : window) {
    shape.push_back((axis.input - 1) * axis.stride + axis.extent() - axis.pad_before -
                    axis.pad_after);
    if (shape.back() <= 0) return InvalidArgument("attribute 'pads' leaves no output");
  }
  // ONNX and ONNX Runtime disagree about which of the two shapes the indices then refer to.
  if (const Dims asked = attrs.SizeList("output_shape"); !asked.empty() && asked != shape) {
    return Unimplemented("attribute 'output_shape' is ", ToString(asked), ", but only the ",
                         ToString(shape), " that the window implies is supported");
  }
  op.AddOutput(x.WithShape(shape));
  return absl::OkStatus();
}

ValueRange UnpoolIndices(const Problem& problem, const Shape& /*indices*/) {
  return ValueRange::Below(ProductAfter(problem.output().shape, 1));
}

OpSchema Pool(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "[batch, channels, spatial dimensions...].")
      .Output("Out", "In X's format.")
      .Attr(BoolAttr("global_pooling", "The window is the whole image.").Default(false))
      .Attr(BoolAttr("adaptive", "The window's size gives that of the output.").Default(false))
      .Attr(BoolAttr("ceil_mode", "Keep a last window that overhangs.").Default(false));
}

OpSchema PoolWithIndex(int64_t rank) {
  return Pool(absl::StrCat("max_pool", rank, "d_with_index"),
              "The maximum of each window, and where it lies.")
      .Output("Mask", "Each maximum's row-major position in its channel, as int32.", kOptional)
      .Attr(SettingsAttr("ksize", "The window's size.").Length({0, rank}))
      .Attr(SettingsAttr("strides", "The step along each axis.")
                .Length({rank})
                .Default(Ints(rank, 1)))
      .Attr(SettingsAttr("paddings", "The padding on both sides of each axis.", 0)
                .Length({rank})
                .Default(Ints(rank, 0)))
      .Infer([rank](OpContext& op) { return InferPoolWithIndex(op, rank); });
}

}  // namespace

std::vector<OpSchema> PoolNdOps() {
  return {
      WithWindowAttrs(Pool("max_pool_nd", "The maximum of each window, as in ONNX."))
          .Output("Indices", "Each maximum's position in X, as int64.", kOptional)
          .Attr(StringAttr("index_order",
                           "Indices count through all of X, with its spatial axes row-major or "
                           "column-major, or row-major within a channel.")
                    .Default("row_major")
                    .OneOf({"row_major", "column_major", "within_channel"}))
          .Properties(kBitExact)
          .Infer([](OpContext& op) { return InferPoolNd(op, "max"); }),
      WithWindowAttrs(Pool("average_pool_nd", "The average of each window, as in ONNX."))
          .Attr(BoolAttr("count_include_pad", "The padding counts as zeros.").Default(false))
          .Attr(BoolAttr("count_overhang", "What a window covers past the padding is padding too.")
                    .Default(false))
          .Infer([](OpContext& op) { return InferPoolNd(op, "avg"); }),
      WithWindowAttrs(Pool("lp_pool_nd", "The p-norm of each window, as in ONNX."))
          .Attr(IntAttr("p", "The norm's exponent.").Default(2).GreaterThan(0))
          .Infer([](OpContext& op) { return InferPoolNd(op, "lp"); }),
      WithVolumeAttrs(Pool("pool3d", "The maximum or the average of each box of a volume."))
          .Attr(StringAttr("pooling_type", "What to take of a window.").OneOf({"max", "avg"}))
          .Attr(SettingsAttr("ksize", "The window's size. Needed unless pooling is global.")
                    .Length({0, 3}))
          .Attr(BoolAttr("exclusive", "An average leaves the padding out.").Default(true))
          .Attr(PaddingAlgorithmAttr())
          .Attr(ChannelOrderAttr("data_format"))
          .Infer(InEitherOrder("X", "data_format", InferPool3d)),
      PoolWithIndex(2),
      PoolWithIndex(3),
      WithWindowAttrs(OpSchema("max_unpool_nd"))
          .Doc("Puts maxima back where max_pool_nd found them, among zeros.")
          .Input("X", "The maxima.")
          .Input("Indices", "Their row-major positions in the whole output, as int64.")
          .Output("Out", "Of the smallest shape that pools to X's.")
          .Attr(SizesAttr("output_shape", "If given, must be that shape."))
          .TestIntegers({"Indices"}, UnpoolIndices)
          .Infer(InferMaxUnpool),
  };
}

}  // namespace opserve
