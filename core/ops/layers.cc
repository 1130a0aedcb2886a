// Small layers that decompose into other ops.

#include "core/ops/layers.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/window.h"

namespace opserve {
namespace {

absl::StatusOr<Dims> SlopeShape(OpContext& op) {
  const Dims x = op.Type("X").shape;
  const SymbolicType alpha = op.Type("Alpha");
  const std::string& mode = op.attrs().String("mode");
  Dims shape(x.size(), 1);
  if (mode == "broadcast") {
    shape = PadToRank(alpha.shape, x.size());
    if (shape.size() == x.size() && Broadcast(x, shape).value_or(Dims()) == x) return shape;
    return InvalidArgument("input Alpha of shape ", ToString(alpha.shape),
                           " does not broadcast to X's ", ToString(x));
  }
  if (mode == "channel") {
    ABSL_RETURN_IF_ERROR(ExpectRankAtLeast(op, "X", 2));
    const size_t axis = ChannelsComeLast(op, "data_format") ? x.size() - 1 : 1;
    shape[axis] = x[axis];
  } else if (mode == "element" && !x.empty()) {
    std::copy(x.begin() + 1, x.end(), shape.begin() + 1);
  }
  if (alpha.elements() == Product(shape)) return shape;
  return InvalidArgument("input Alpha must hold ", Product(shape), " values in mode ", Quote(mode),
                         ", not ", alpha.elements());
}

absl::Status InferPrelu(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Alpha"}));
  ABSL_ASSIGN_OR_RETURN(const Dims shape, SlopeShape(op));
  if (const Tensor slope = op.ConstantOf(op.Input("Alpha")); slope && Product(shape) == 1) {
    op.Replace(op.Emit("leaky_relu", {op.Input("X")}, {{"alpha", slope.FloatAt(0)}}));
    return absl::OkStatus();
  }
  op.SetInput("Alpha", op.Reshape(op.Input("Alpha"), shape));
  FinishPointwise(op, {"X", "Alpha"}, op.Type("X").shape, {Pointwise::Kind::kPrelu});
  return absl::OkStatus();
}

absl::Status InferAffineChannel(OpContext& op) {
  const Dim channels = op.Type("X").shape[1];
  for (const char* slot : {"Scale", "Bias"}) {
    ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, {channels}));
  }
  const ValueId y = op.Emit("elementwise_mul", {op.Input("X"), op.Input("Scale")}, {{"axis", 1}});
  op.Replace(op.Emit("elementwise_add", {y, op.Input("Bias")}, {{"axis", 1}}));
  return absl::OkStatus();
}

absl::Status InferPixelShuffle(OpContext& op) {
  const Dims x = op.Type("X").shape;
  const int64_t factor = op.attrs().Int("upscale_factor");
  if (x[1] % (factor * factor) != 0) {
    return InvalidArgument("attribute 'upscale_factor' is ", factor,
                           ", whose square does not divide X's ", x[1], " channels");
  }
  const Dim channels = x[1] / (factor * factor);
  const ValueId blocks = op.Reshape(op.Input("X"), {x[0], channels, factor, factor, x[2], x[3]});
  op.Replace(op.Reshape(Transposed(op, blocks, {0, 1, 4, 2, 5, 3}),
                        {x[0], channels, x[2] * factor, x[3] * factor}));
  return absl::OkStatus();
}

absl::Status InferPixelUnshuffle(OpContext& op) {
  const Dims x = op.Type("X").shape;
  const int64_t factor = op.attrs().Int("downscale_factor");
  if (x[2] % factor != 0 || x[3] % factor != 0) {
    return InvalidArgument("attribute 'downscale_factor' is ", factor,
                           ", which does not divide X's image of ", x[2], "x", x[3]);
  }
  const ValueId blocks =
      op.Reshape(op.Input("X"), {x[0], x[1], x[2] / factor, factor, x[3] / factor, factor});
  ABSL_RETURN_IF_ERROR(op.status());
  op.Replace(op.Reshape(Transposed(op, blocks, {0, 1, 3, 5, 2, 4}),
                        {x[0], x[1] * factor * factor, x[2] / factor, x[3] / factor}));
  return absl::OkStatus();
}

absl::Status InferLrn(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  const SymbolicType type = op.Type("X");
  const ValueId x = op.Input("X");
  if (type.elements() == 0) {
    op.Replace(x);
    return absl::OkStatus();
  }
  const Attributes& attrs = op.attrs();
  const int64_t size = attrs.Int("n");
  // The channels become the rows of an image, so that pooling sums neighbours.
  const ValueId squares =
      op.Reshape(op.Emit("elementwise_mul", {x, x}),
                 {type.shape[0], 1, type.shape[1], ProductAfter(type.shape, 1)});
  const ValueId means = op.Emit("average_pool_nd", {squares},
                                {{"kernel_shape", Ints{size, 1}},
                                 {"pads", Ints{(size - 1) / 2, 0, size / 2, 0}},
                                 {"count_include_pad", true}});
  const ValueId base = op.Emit(
      "scale", {op.Reshape(means, type.shape)},
      {{"scale", attrs.Float("alpha") * static_cast<double>(size)}, {"bias", attrs.Float("k")}});
  const ValueId exponent = op.Constant(type.WithShape({}), {-attrs.Float("beta")});
  op.Replace(op.Emit("elementwise_mul", {op.Emit("elementwise_pow", {base, exponent}), x}));
  return absl::OkStatus();
}

OpSchema PixelShuffle(std::string name, std::string doc, std::string factor, ShapeRule rule) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "A batch of images.")
      .Output("Out", "Images in X's format.")
      .Attr(IntAttr(std::move(factor), "The side of a block.")
                .Default(1)
                .GreaterThan(0)
                .AtMost(kMaxWindowSetting))
      .Attr(ImageFormatAttr("data_format"))
      .Infer(InEitherFormat("X", "data_format", std::move(rule)));
}

}  // namespace

absl::Status ExpectRankAtLeast(const OpContext& op, std::string_view slot, int64_t rank) {
  const int64_t actual = op.Type(slot).rank();
  if (actual >= rank) return absl::OkStatus();
  return InvalidArgument("input ", slot, " must have at least ", rank, " dimensions, not ", actual);
}

ValueId Transposed(OpContext& op, ValueId value, const Ints& order) {
  return op.Emit("transpose2", {value}, {{"axis", order}});
}

AttrSpec ChannelOrderAttr(std::string name) {
  return StringAttr(std::move(name), "Whether the channels come second or last.")
      .Default("NCHW")
      .OneOf({"NCHW", "NHWC", "NCDHW", "NDHWC", "NCW", "NWC", "NCL", "NLC", "NC", "AnyLayout"});
}

bool ChannelsComeLast(OpContext& op, std::string_view attr) {
  return op.attrs().String(attr).ends_with('C');
}

ShapeRule InEitherOrder(std::string slot, std::string attr, ShapeRule rule) {
  return [slot = std::move(slot), attr = std::move(attr),
          rule = std::move(rule)](OpContext& op) -> absl::Status {
    ABSL_RETURN_IF_ERROR(ExpectRankAtLeast(op, slot, 2));
    if (!ChannelsComeLast(op, attr)) return rule(op);
    op.attrs().Set(attr, "NCHW");
    Ints to_first(op.Type(slot).rank());
    std::iota(to_first.begin(), to_first.end(), 0);
    Ints to_last = to_first;
    std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());
    std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
    op.SetInput(slot, Transposed(op, op.Input(slot), to_first));
    ABSL_RETURN_IF_ERROR(op.status());
    ABSL_RETURN_IF_ERROR(rule(op));
    op.Replace(Transposed(op, op.TakeResult(), to_last));
    return absl::OkStatus();
  };
}

absl::Status RegisterLayerOps(OpRegistry& registry) {
  ABSL_RETURN_IF_ERROR(registry.AddAll(EinsumOps()));
  return registry.AddAll({
      MultiHeadAttentionOp(),
      OpSchema("prelu")
          .Doc("x where it is positive, Alpha * x elsewhere.")
          .Input("X", "Any tensor.")
          .Input("Alpha", "The slopes below 0.")
          .Output("Out", "Of X's shape and dtype.")
          .Attr(StringAttr("mode",
                           "One slope for all, for each channel, or for each element of a sample; "
                           "or slopes that broadcast as in NumPy.")
                    .Default("all")
                    .OneOf({"all", "channel", "element", "broadcast"}))
          .Attr(ChannelOrderAttr("data_format"))
          .Infer(InferPrelu),
      OpSchema("affine_channel")
          .Doc("Scale * x + Bias, by channel.")
          .Input("X", "A tensor of at least 2 dimensions.")
          .Input("Scale", "One factor per channel.")
          .Input("Bias", "One offset per channel.")
          .Output("Out", "Of X's shape and dtype.")
          .Attr(ChannelOrderAttr("data_layout"))
          .Infer(InEitherOrder("X", "data_layout", InferAffineChannel)),
      PixelShuffle("pixel_shuffle", "Spreads channels over square blocks of pixels.",
                   "upscale_factor", InferPixelShuffle),
      PixelShuffle("pixel_unshuffle", "Stacks square blocks of pixels as channels.",
                   "downscale_factor", InferPixelUnshuffle),
      OpSchema("lrn")
          .Doc("x / (k + alpha * the sum of squares over n neighbouring channels) ^ beta.")
          .Input("X", "A tensor of at least 2 dimensions.")
          .Output("Out", "Of X's shape and dtype.")
          .Output("MidOut", "Not computed.", kIntermediate)
          .Attr(IntAttr("n", "The channels in a sum.")
                    .Default(5)
                    .GreaterThan(0)
                    .AtMost(kMaxWindowSetting))
          .Attr(FloatAttr("k", "Added to the scaled sum.").Default(2.0))
          .Attr(FloatAttr("alpha", "Multiplies the sum.").Default(1e-4))
          .Attr(FloatAttr("beta", "The exponent.").Default(0.75))
          .Attr(ChannelOrderAttr("data_format"))
          .Infer(InEitherOrder("X", "data_format", InferLrn)),
  });
}

}  // namespace opserve
