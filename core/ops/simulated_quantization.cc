// Paddle's quantisation. Unlike ONNX's it is symmetric, its scale is the largest magnitude and not
// one step, and its quantised values are held as floats.

#include <cmath>
#include <numeric>
#include <string>
#include <utility>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

constexpr double kLargest = 127;

// Returns Scale in a shape that broadcasts against X.
absl::StatusOr<ValueId> AlignScale(OpContext& op) {
  const Attributes& attrs = op.attrs();
  if (attrs.Int("bit_length") != 8 || attrs.Int("qmin") != -128 || attrs.Int("qmax") != 127) {
    return Unimplemented("attributes 'bit_length', 'qmin' and 'qmax' are ", attrs.Int("bit_length"),
                         ", ", attrs.Int("qmin"), " and ", attrs.Int("qmax"),
                         ", but only int8 is supported");
  }
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Scale"));
  const SymbolicType x = op.Type("X");
  Dims shape(x.rank(), 1);
  if (attrs.Int("quant_axis") >= 0) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                          ResolveAxis("quant_axis", attrs.Int("quant_axis"), x.rank()));
    shape[axis] = x.shape[axis];
  }
  if (op.Type("Scale").elements() != Product(shape)) {
    return InvalidArgument("input Scale must hold ", Product(shape), " values, not ",
                           op.Type("Scale").elements());
  }
  return op.Reshape(op.Input("Scale"), shape);
}

ValueId StepsPerUnit(OpContext& op, ValueId scale, double largest) {
  const DType dtype = op.Type("X").dtype;
  const auto scalar = [&](double value) { return op.Constant({dtype, {}}, {value}); };
  // Paddle nudges a scale of 0, which a channel of zeros has.
  const ValueId tiny = Cast(op, op.Emit("less_equal", {scale, scalar(1e-30)}), dtype);
  const ValueId nudged =
      op.Emit("elementwise_add", {scale, op.Emit("elementwise_mul", {tiny, scalar(1e-6)})});
  return op.Emit("elementwise_mul",
                 {scalar(largest), op.Emit("elementwise_div", {scalar(1), nudged})});
}

absl::StatusOr<ValueId> Quantize(OpContext& op) {
  if (op.attrs().Int("round_type") != 0 || !op.attrs().Bool("is_test")) {
    return Unimplemented(
        "only inference with halves to even is supported: attribute 'is_test' "
        "must be true and 'round_type' 0");
  }
  ABSL_ASSIGN_OR_RETURN(const ValueId scale, AlignScale(op));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Scale"}));
  const DType dtype = op.Type("X").dtype;
  const auto scalar = [&](double value) { return op.Constant({dtype, {}}, {value}); };
  const ValueId steps =
      op.Emit("elementwise_mul", {op.Input("X"), StepsPerUnit(op, scale, kLargest)});
  const ValueId rounded =
      op.Emit("quantize_affine", {steps, scalar(1)}, {{"out_dtype", PaddleNumber(DType::kInt8)}});
  return Cast(op, rounded, dtype);
}

absl::StatusOr<ValueId> Dequantize(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const ValueId scale, AlignScale(op));
  const DType dtype = op.Type("Scale").dtype;
  const ValueId step = op.Emit("elementwise_div", {scale, op.Constant({dtype, {}}, {kLargest})});
  return op.Emit("elementwise_mul", {Cast(op, op.Input("X"), dtype), step});
}

OpSchema Linear(std::string name, std::string doc, absl::StatusOr<ValueId> (*rule)(OpContext&)) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "Numbers.")
      .Input("Scale", "The largest magnitude, of the tensor or of each position along the axis.")
      .Input("ZeroPoint", "Unused, as in Paddle.", kOptional)
      .Input("InAccum", "Unused.", kOptional)
      .Input("InState", "Unused.", kOptional)
      .Output("Y", "Of X's shape and Scale's dtype.")
      .Output("OutState", "Not computed.", kIntermediate)
      .Output("OutAccum", "Not computed.", kIntermediate)
      .Output("OutScale", "Not computed.", kIntermediate)
      .Attr(IntAttr("quant_axis", "The axis along which Scale varies; -1 for none.").Default(0))
      .Attr(IntAttr("bit_length", "Must be 8.").Default(8))
      .Attr(IntAttr("qmin", "Must be -128.").Default(-128))
      .Attr(IntAttr("qmax", "Must be 127.").Default(127))
      .Attr(IntAttr("round_type", "Must be 0 in quantising: halves go to even.").Default(0))
      .Attr(BoolAttr("is_test", "Must be true in quantising.").Default(true))
      .Attr(BoolAttr("only_observer", "Pass X on as it is.").Default(false))
      .Attr(FloatAttr("moving_rate", "Unused.").Default(0.9))
      .Infer([rule](OpContext& op) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const ValueId y,
                              op.attrs().Bool("only_observer") ? op.Input("X") : rule(op));
        op.Replace(y);
        return absl::OkStatus();
      });
}

// Rounds X to the steps of `scale`, which broadcasts against it.
absl::Status ReplaceByRounded(OpContext& op, ValueId scale) {
  const Attributes& attrs = op.attrs();
  const DType dtype = op.Type("X").dtype;
  const auto scalar = [&](double value) { return op.Constant({dtype, {}}, {value}); };
  const double largest = std::exp2(attrs.Int("bit_length") - 1) - 1;
  const ValueId steps =
      op.Emit("elementwise_mul", {op.Input("X"), StepsPerUnit(op, scale, largest)});
  const bool to_even = attrs.Int("round_type") == 0;
  const ValueId clipped =
      op.Emit("clip", {steps}, {{"min", to_even ? -largest - 1 : -largest}, {"max", largest}});
  const ValueId rounded = op.Emit("round", {clipped}, {{"half_to_even", to_even}});
  op.Replace(
      op.Emit("elementwise_mul", {rounded, op.Emit("elementwise_div", {scale, scalar(largest)})}));
  return absl::OkStatus();
}

absl::Status InferRoundedByOwnRange(OpContext& op, bool by_channel) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  Ints axes(op.Type("X").rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (by_channel) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t axis,
        ResolveAxis("quant_axis", op.attrs().Int("quant_axis"), std::ssize(axes)));
    std::erase(axes, axis);
  }
  const ValueId sizes = op.Emit("abs", {op.Input("X")});
  return ReplaceByRounded(
      op,
      axes.empty() ? sizes : op.Emit("reduce_max", {sizes}, {{"dim", axes}, {"keep_dim", true}}));
}

absl::Status InferRoundedByStoredRange(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "InScale"}));
  return ReplaceByRounded(op, op.Reshape(op.Input("InScale"), {}));
}

// An op that PaddleSlim's quantisation-aware training leaves in a model.
OpSchema Fake(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "Floats.")
      .Output("Out", "Of X's shape and dtype.")
      .Output("OutScale", "Not computed.", kIntermediate | kOptional);
}

OpSchema Rounding(OpSchema schema) {
  return schema
      .Attr(IntAttr("bit_length", "The bits of a step's number.").Default(8).AtLeast(2).AtMost(16))
      .Attr(IntAttr("round_type", "0 sends halves to even, and 1 away from zero.")
                .Default(1)
                .AtLeast(0)
                .AtMost(1));
}

OpSchema WithMovingAverage(OpSchema schema) {
  return schema.Input("InAccum", "Unused.", kOptional)
      .Input("InState", "Unused.", kOptional)
      .Output("OutState", "Not computed.", kIntermediate | kOptional)
      .Output("OutAccum", "Not computed.", kIntermediate | kOptional)
      .Attr(BoolAttr("is_test", "Unused.").Default(true))
      .Attr(FloatAttr("moving_rate", "Unused.").Default(0.9));
}

}  // namespace

absl::Status RegisterSimulatedQuantizationOps(OpRegistry& registry) {
  return registry.AddAll({
      Linear("quantize_linear", "round(X * 127 / Scale) within [-128, 127], as floats.", Quantize),
      Linear("dequantize_linear", "X * Scale / 127.", Dequantize),
      Rounding(
          Fake("fake_quantize_dequantize_abs_max", "Rounds X to steps of its largest magnitude."))
          .Infer([](OpContext& op) { return InferRoundedByOwnRange(op, false); }),
      Rounding(Fake("fake_channel_wise_quantize_dequantize_abs_max",
                    "Rounds each channel of X to steps of its largest magnitude."))
          .Attr(IntAttr("quant_axis", "The axis of the channels.").Default(0))
          .Infer([](OpContext& op) { return InferRoundedByOwnRange(op, true); }),
      WithMovingAverage(
          Rounding(Fake("fake_quantize_dequantize_moving_average_abs_max",
                        "Clips X to a stored magnitude, and rounds it to steps of that."))
              .Input("InScale", "That magnitude."))
          .Infer(InferRoundedByStoredRange),
      WithMovingAverage(Fake("moving_average_abs_max_scale", "Passes X on. Training observes it."))
          .Infer([](OpContext& op) {
            op.Replace(op.Input("X"));
            return absl::OkStatus();
          }),
  });
}

}  // namespace opserve
