#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

// Becomes x * factor + shift, which fold into a convolution before them if they are constant.
absl::Status InferBatchNorm(OpContext& op) {
  const Attributes& attrs = op.attrs();
  if (!attrs.Bool("use_global_stats") &&
      (!attrs.Bool("is_test") || attrs.Bool("trainable_statistics"))) {
    return Unimplemented(
        "attributes 'is_test', 'trainable_statistics' and 'use_global_stats' ask for the batch's "
        "own statistics, but only inference is supported");
  }
  const TensorType x = op.Type("X");
  if (x.rank() < 2) return InvalidArgument("input X must have at least 2 dimensions");
  const int64_t axis = attrs.String("data_layout") == "NHWC" ? x.rank() - 1 : 1;
  for (const char* slot : {"X", "Mean"}) ABSL_RETURN_IF_ERROR(ExpectFloat(op, slot));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Mean", "Variance", "Scale", "Bias"}));
  for (const char* slot : {"Mean", "Variance", "Scale", "Bias"}) {
    ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, {x.shape[axis]}));
  }
  const TensorType statistics = op.Type("Mean");
  const auto input_or = [&](std::string_view slot, double value) {
    return op.Has(slot) ? op.Input(slot) : op.Constant(statistics, {value});
  };
  const ValueId variance =
      op.Emit("scale", {op.Input("Variance")}, {{"bias", attrs.Float("epsilon")}});
  const ValueId factor =
      op.Emit("elementwise_div", {input_or("Scale", 1), op.Emit("sqrt", {variance})});
  const ValueId shift =
      op.Emit("elementwise_sub",
              {input_or("Bias", 0), op.Emit("elementwise_mul", {op.Input("Mean"), factor})});
  ValueId y = Cast(op, op.Input("X"), statistics.dtype);
  y = op.Emit("elementwise_mul", {y, factor}, {{"axis", axis}});
  y = op.Emit("elementwise_add", {y, shift}, {{"axis", axis}});
  op.Replace(Cast(op, y, x.dtype));
  return absl::OkStatus();
}

absl::Status InferLayerNorm(OpContext& op) {
  const TensorType x = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(
      const int64_t axis,
      ResolveAxis("begin_norm_axis", op.attrs().Int("begin_norm_axis"), x.rank()));
  op.attrs().Set("begin_norm_axis", axis);
  for (const char* slot : {"X", "Scale", "Bias"}) ABSL_RETURN_IF_ERROR(ExpectFloat(op, slot));
  const int64_t size = ProductAfter(x.shape, axis - 1);
  for (const char* slot : {"Scale", "Bias"}) {
    if (op.Type(slot).elements() == size) continue;
    ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, {size}));
  }
  op.AddOutput(x.WithShape(x.shape));
  return absl::OkStatus();
}

absl::Status InferSoftmax(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  const TensorType x = op.Type("X");
  const Shape shape = PadToRank(x.shape, 1);
  ABSL_RETURN_IF_ERROR(ResolveAxisAttr(op, std::ssize(shape)).status());
  op.SetInput("X", op.Reshape(op.Input("X"), shape));
  op.AddOutput(x.WithShape(shape));
  op.Replace(op.Reshape(op.TakeResult(), x.shape));
  return absl::OkStatus();
}

AttrSpec EpsilonAttr() {
  return FloatAttr("epsilon", "Added to the variance.").Default(1e-5).AtLeast(0);
}

}  // namespace

absl::Status RegisterNormalizationOps(OpRegistry& registry) {
  OpSchema batch_norm =
      OpSchema("batch_norm")
          .Doc("Normalises each channel by stored statistics.")
          .Input("X", "A tensor of at least 2 dimensions.")
          .Input("Scale", "One factor per channel.", kOptional)
          .Input("Bias", "One offset per channel.", kOptional)
          .Input("Mean", "The mean of each channel.")
          .Input("Variance", "The variance of each channel.")
          .Input("MomentumTensor", "Unused.", kOptional)
          .Output("Y", "Of X's shape and dtype.")
          .Attr(EpsilonAttr())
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
  return registry.AddAll({
      batch_norm,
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
          .Infer(InferLayerNorm),
      OpSchema("softmax")
          .Doc("exp(x), divided by its sum along an axis.")
          .Input("X", "Any tensor.")
          .Output("Out", "Of X's shape and dtype.")
          .Attr(IntAttr("axis", "The axis to sum along.").Default(-1))
          .Attr(StringAttr("data_format", "Unused.").Default("AnyLayout"))
          .Infer(InferSoftmax),
  });
}

}  // namespace opserve
