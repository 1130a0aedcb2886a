// Paddle's quantisation. Unlike ONNX's it is symmetric, its scale is the largest magnitude and not
// one step, and its quantised values are held as floats.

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
  // Paddle nudges a scale of 0, which a channel of zeros has.
  const ValueId tiny = Cast(op, op.Emit("less_equal", {scale, scalar(1e-30)}), dtype);
  const ValueId nudged =
      op.Emit("elementwise_add", {scale, op.Emit("elementwise_mul", {tiny, scalar(1e-6)})});
  const ValueId factor = op.Emit(
      "elementwise_mul", {scalar(kLargest), op.Emit("elementwise_div", {scalar(1), nudged})});
  const ValueId steps = op.Emit("elementwise_mul", {op.Input("X"), factor});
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

}  // namespace

absl::Status RegisterSimulatedQuantizationOps(OpRegistry& registry) {
  return registry.AddAll({
      Linear("quantize_linear", "round(X * 127 / Scale) within [-128, 127], as floats.", Quantize),
      Linear("dequantize_linear", "X * Scale / 127.", Dequantize),
  });
}

}  // namespace opserve
