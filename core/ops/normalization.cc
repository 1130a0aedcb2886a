#include <cmath>
#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/layers.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

std::pair<ValueId, ValueId> EmitAffine(OpContext& op, const SymbolicType& statistics) {
  const auto input_or = [&](std::string_view slot, double value) {
    return op.Has(slot) ? op.Input(slot) : op.Constant(statistics, {value});
  };
  const ValueId variance =
      op.Emit("scale", {op.Input("Variance")}, {{"bias", op.attrs().Float("epsilon")}});
  const ValueId factor =
      op.Emit("elementwise_div", {input_or("Scale", 1), op.Emit("sqrt", {variance})});
  return {factor,
          op.Emit("elementwise_sub",
                  {input_or("Bias", 0), op.Emit("elementwise_mul", {op.Input("Mean"), factor})})};
}

// Computes what EmitAffine does, directly, for constant statistics. Constant folding of its five
// ops would take a quarter of the time to plan a network.
std::pair<ValueId, ValueId> ComputeAffine(OpContext& op, const SymbolicType& type) {
  const auto constant = [&](std::string_view slot) { return op.ConstantOf(op.Input(slot)); };
  const Tensor mean = constant("Mean");
  const Tensor variance = constant("Variance");
  const Tensor scale = constant("Scale");
  const Tensor bias = constant("Bias");
  const double epsilon = op.attrs().Float("epsilon");
  Floats factors(mean.type().elements());
  Floats shifts(factors.size());
  for (int64_t i = 0; i < std::ssize(factors); ++i) {
    factors[i] = (scale ? scale.FloatAt(i) : 1) / std::sqrt(variance.FloatAt(i) + epsilon);
    shifts[i] = (bias ? bias.FloatAt(i) : 0) - mean.FloatAt(i) * factors[i];
  }
  return {op.Constant(type, factors), op.Constant(type, shifts)};
}

// Becomes x * factor + shift, which fold into a convolution before them if they are constant.
absl::Status InferBatchNorm(OpContext& op) {
  const Attributes& attrs = op.attrs();
  if (!attrs.Bool("use_global_stats") &&
      (!attrs.Bool("is_test") || attrs.Bool("trainable_statistics"))) {
    return Unimplemented(
        "attributes 'is_test', 'trainable_statistics' and 'use_global_stats' ask for the batch's "
        "own statistics, but only inference is supported");
  }
  const SymbolicType x = op.Type("X");
  if (x.rank() < 2) return InvalidArgument("input X must have at least 2 dimensions");
  const int64_t axis = attrs.String("data_layout") == "NHWC" ? x.rank() - 1 : 1;
  for (const char* slot : {"X", "Mean"}) ABSL_RETURN_IF_ERROR(ExpectFloat(op, slot));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Mean", "Variance", "Scale", "Bias"}));
  for (const char* slot : {"Mean", "Variance", "Scale", "Bias"}) {
    ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, {x.shape[axis]}));
  }
  const SymbolicType statistics = op.Type("Mean");
  Dims aligned(x.rank(), 1);
  aligned[axis] = x.shape[axis];
  const auto known = [&](const char* slot) {
    return !op.Has(slot) || op.ConstantOf(op.Input(slot));
  };
  const auto [factor, shift] = known("Mean") && known("Variance") && known("Scale") && known("Bias")
                                   ? ComputeAffine(op, statistics.WithShape(aligned))
                                   : EmitAffine(op, statistics);
  ValueId y = Cast(op, op.Input("X"), statistics.dtype);
  y = op.Emit("elementwise_mul", {y, factor}, {{"axis", axis}});
  y = op.Emit("elementwise_add", {y, shift}, {{"axis", axis}});
  op.Replace(Cast(op, y, x.dtype));
  return absl::OkStatus();
}

absl::Status InferLayerNorm(OpContext& op) {
  const SymbolicType x = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(
      const int64_t axis,
      ResolveAxis("begin_norm_axis", op.attrs().Int("begin_norm_axis"), x.rank()));
  op.attrs().Set("begin_norm_axis", axis);
  for (const char* slot : {"X", "Scale", "Bias"}) ABSL_RETURN_IF_ERROR(ExpectFloat(op, slot));
  const Dim size = ProductAfter(x.shape, axis - 1);
  for (const char* slot : {"Scale", "Bias"}) {
    if (op.Type(slot).elements() == size) continue;
    ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, {size}));
  }
  op.AddOutput(x.WithShape(x.shape));
  return absl::OkStatus();
}

// The mean of each row of a matrix, as a column.
ValueId RowMeans(OpContext& op, ValueId matrix, Dim rows, Dim columns) {
  const ValueId means = op.Emit("pool2d", {op.Reshape(matrix, {1, rows, 1, columns})},
                                {{"pooling_type", "avg"}, {"global_pooling", true}});
  return op.Reshape(means, {rows, 1});
}

void ReplaceWithStatistics(OpContext& op, int64_t axis) {
  const Dims x = op.Type("X").shape;
  const Dim rows = ProductBefore(x, axis);
  const Dim columns = ProductAfter(x, axis - 1);
  Dims shape(x.begin(), x.begin() + axis);
  shape.resize(x.size(), 1);
  const ValueId matrix = op.Reshape(Cast(op, op.Input("X"), DType::kFloat32), {rows, columns});
  const ValueId mean = RowMeans(op, matrix, rows, columns);
  const ValueId centred = op.Emit("elementwise_sub", {matrix, mean});
  ValueId spread = RowMeans(op, op.Emit("elementwise_mul", {centred, centred}), rows, columns);
  spread = op.Emit("sqrt", {op.Emit("scale", {spread}, {{"bias", op.attrs().Float("epsilon")}})});
  const ValueId one = op.Constant({DType::kFloat32, {}}, {1});
  op.Replace(op.Reshape(mean, shape));
  op.Replace(op.Reshape(op.Emit("elementwise_div", {one, spread}), shape));
}

absl::Status InferLayerNormalization(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Scale", "Bias"}));
  const Dims x = op.Type("X").shape;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, std::ssize(x)));
  const Dims normalized = PadToRank(Dims(x.begin() + axis, x.end()), x.size());
  const auto fits_kernel = [&](std::string_view slot) {
    return !op.Has(slot) || PadToRank(op.Type(slot).shape, x.size()) == normalized;
  };
  const Attributes attrs = {{"begin_norm_axis", axis}, {"epsilon", op.attrs().Float("epsilon")}};
  ValueId y = op.Input("X");
  if (fits_kernel("Scale") && fits_kernel("Bias")) {
    y = op.Emit("layer_norm", {y, op.Input("Scale"), op.Input("Bias")}, attrs);
  } else {
    y = op.Emit("elementwise_mul", {op.Emit("layer_norm", {y}, attrs), op.Input("Scale")});
    if (op.Has("Bias")) y = op.Emit("elementwise_add", {y, op.Input("Bias")});
  }
  if (op.Type(y).shape != x) {
    return InvalidArgument("inputs Scale and Bias must broadcast to X's ", ToString(x));
  }
  op.Replace(y);
  if (op.OutputCount("Mean") + op.OutputCount("InvStdDev") > 0) ReplaceWithStatistics(op, axis);
  return absl::OkStatus();
}

// A group of channels is one row for layer_norm.
absl::Status NormalizeGroups(OpContext& op, int64_t groups) {
  const SymbolicType x = op.Type("X");
  const Dim channels = x.shape[1];
  const Dim members = groups == 0 ? 0 : channels / groups;
  if (members * groups != channels) {
    return InvalidArgument("attribute 'groups' is ", groups, ", which does not divide X's ",
                           channels, " channels");
  }
  ValueId y = op.Reshape(op.Input("X"), {x.shape[0], groups, members * ProductAfter(x.shape, 1)});
  y = op.Emit("layer_norm", {y},
              {{"begin_norm_axis", 2}, {"epsilon", op.attrs().Float("epsilon")}});
  const bool by_group = op.Type("Scale").shape == Dims{groups} && groups != channels;
  if (!by_group) y = op.Reshape(y, x.shape);
  for (const auto& [slot, apply] :
       {std::pair("Scale", "elementwise_mul"), std::pair("Bias", "elementwise_add")}) {
    if (!op.Has(slot)) continue;
    ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, {by_group ? groups : channels}));
    y = op.Emit(apply, {y, Cast(op, op.Input(slot), x.dtype)}, {{"axis", 1}});
  }
  op.Replace(op.Reshape(y, x.shape));
  return absl::OkStatus();
}

absl::Status InferGroupNorm(OpContext& op) { return NormalizeGroups(op, op.attrs().Int("groups")); }

absl::Status InferInstanceNorm(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRankAtLeast(op, "X", 2));
  return NormalizeGroups(op, op.Type("X").shape[1].Pin());
}

absl::Status InferSoftmax(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  const SymbolicType x = op.Type("X");
  Dims shape = PadToRank(x.shape, 1);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, std::ssize(shape)));
  if (op.attrs().Bool("flatten")) {
    shape[axis] = ProductAfter(shape, axis - 1);
    shape.resize(axis + 1);
    op.attrs().Set("flatten", false);
  }
  op.SetInput("X", op.Reshape(op.Input("X"), shape));
  op.AddOutput(x.WithShape(shape));
  op.Replace(op.Reshape(op.TakeResult(), x.shape));
  return absl::OkStatus();
}

AttrSpec EpsilonAttr() {
  return FloatAttr("epsilon", "Added to the variance.").Default(1e-5).AtLeast(0);
}

OpSchema ByChannel(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "A tensor of at least 2 dimensions.")
      .Input("Scale", "One factor per channel.", kOptional)
      .Input("Bias", "One offset per channel.", kOptional)
      .Output("Y", "Of X's shape and dtype.")
      .Attr(EpsilonAttr());
}

OpSchema Softmax(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "Any tensor.")
      .Output("Out", "Of X's shape and dtype.")
      .Attr(IntAttr("axis", "The axis to sum along.").Default(-1))
      .Attr(BoolAttr("flatten", "Sum along the later axes too, as ONNX did before opset 13.")
                .Default(false))
      .Attr(StringAttr("data_format", "Unused.").Default("AnyLayout"))
      .Infer(InferSoftmax);
}

OpSchema BatchNorm(std::string name) {
  OpSchema batch_norm =
      ByChannel(std::move(name), "Normalises each channel by stored statistics.")
          .Input("Mean", "The mean of each channel.")
          .Input("Variance", "The variance of each channel.")
          .Input("MomentumTensor", "Unused.", kOptional)
          .Attr(ImageFormatAttr("data_layout"))
          .Attr(FloatAttr("momentum", "Unused.").Default(0.9))
          .Attr(BoolAttr("is_test", "Must be true, unless use_global_stats is.").Default(true))
          .Attr(BoolAttr("trainable_statistics", "Must be false, unless use_global_stats is true.")
                    .Default(false))
          .Attr(BoolAttr("use_global_stats", "Use the stored statistics always.").Default(false))
          .Infer(InferBatchNorm);
  for (const char* slot :
       {"MeanOut", "VarianceOut", "SavedMean", "SavedVariance", "ReserveSpace"}) {
    batch_norm.Output(slot, "Not computed.", kIntermediate);
  }
  return batch_norm;
}

}  // namespace

absl::Status RegisterNormalizationOps(OpRegistry& registry) {
  return registry.AddAll({
      BatchNorm("batch_norm"),
      BatchNorm("sync_batch_norm"),
      ByChannel("instance_norm", "Normalises each channel of each sample.")
          .Output("SavedMean", "Not computed.", kIntermediate)
          .Output("SavedVariance", "Not computed.", kIntermediate)
          .Attr(FloatAttr("momentum", "Unused.").Default(0.9))
          .Attr(StringAttr("data_format", "Unused.").Default("NCHW"))
          .Infer(InferInstanceNorm),
      ByChannel("group_norm",
                "Normalises each group of channels of each sample. Scale and Bias may instead both "
                "have one value per group, as in ONNX's opset 18.")
          .Output("Mean", "Not computed.", kIntermediate)
          .Output("Variance", "Not computed.", kIntermediate)
          .Attr(IntAttr("groups", "The number of groups.").GreaterThan(0))
          .Attr(ChannelOrderAttr("data_layout"))
          .Infer(InEitherOrder("X", "data_layout", InferGroupNorm)),
      OpSchema("layer_normalization")
          .Doc("layer_norm as in ONNX, with operands that broadcast and with its statistics.")
          .Input("X", "Any tensor.")
          .Input("Scale", "Factors that broadcast to X.")
          .Input("Bias", "Offsets that broadcast to X.", kOptional)
          .Output("Y", "Of X's shape and dtype.")
          .Output("Mean", "float32, with the normalised dimensions at size 1.", kOptional)
          .Output("InvStdDev", "1 / sqrt(variance + epsilon), of Mean's type.", kOptional)
          .Attr(EpsilonAttr())
          .Attr(IntAttr("axis", "The first normalised dimension.").Default(-1))
          .Infer(InferLayerNormalization),
      OpSchema("layer_norm")
          .Doc("Normalises over the dimensions from begin_norm_axis on.")
          .Input("X", "Any tensor.")
          .Input("Scale", "One factor per normalised element.", kOptional)
          .Input("Bias", "One offset per normalised element.", kOptional)
          .Output("Y", "Of X's shape and dtype.")
          .Output("Mean", "Not computed.", kIntermediate)
          .Output("Variance", "Not computed.", kIntermediate)
          .Attr(EpsilonAttr())
          .Attr(IntAttr("begin_norm_axis", "The first normalised dimension.").Default(1))
          .Properties(kHalfSafe | kNormalizes)
          .Infer(InferLayerNorm),
      Softmax("softmax", "exp(x), divided by its sum along an axis.")
          .Properties(kHalfSafe | kNormalizes),
      Softmax("log_softmax", "The logarithm of softmax."),
  });
}

}  // namespace opserve
