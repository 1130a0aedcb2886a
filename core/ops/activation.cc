// Activations, and the other elementwise functions that layers are made of.

#include <limits>
#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/unary.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

// Above this, softplus(x) and x differ by less than 1e-9 of themselves.
constexpr double kSoftplusIsLinear = 20;

AttrSpec FixedAttr(std::string name, double value) {
  return FloatAttr(std::move(name), "Has no effect, as in current Paddle.").Default(value);
}

absl::Status InferScale(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  const SymbolicType type = op.Type("X");
  const double scale = op.attrs().Float("scale");
  const double bias = op.attrs().Float("bias");
  const bool bias_after = op.attrs().Bool("bias_after_scale");
  const auto add_bias = [&](ValueId value) { return op.Emit("scale", {value}, {{"bias", bias}}); };
  if (op.Has("ScaleTensor")) {
    if (op.Type("ScaleTensor").elements() != 1) {
      return InvalidArgument("input ScaleTensor must hold one value");
    }
    const ValueId factor = Cast(op, op.Reshape(op.Input("ScaleTensor"), {}), type.dtype);
    const ValueId x = bias_after ? op.Input("X") : add_bias(op.Input("X"));
    const ValueId scaled = op.Emit("elementwise_mul", {x, factor});
    op.Replace(bias_after ? add_bias(scaled) : scaled);
  } else if (scale == 1 && bias == 0) {
    op.Replace(op.Input("X"));
  } else if (!bias_after) {
    op.Replace(op.Emit("scale", {add_bias(op.Input("X"))}, {{"scale", scale}}));
  } else {
    FinishPointwise(op, {"X"}, type.shape, {Kind::kLinear, scale, bias});
  }
  return absl::OkStatus();
}

absl::Status InferClipByTensors(OpContext& op) {
  const SymbolicType type = op.Type("X");
  const auto limit = [&](std::string_view slot, std::string_view attr) {
    if (!op.Has(slot)) return ScalarLike(op, op.Input("X"), op.attrs().Float(attr));
    return Cast(op, op.Reshape(op.Input(slot), {}), type.dtype);
  };
  for (const char* slot : {"Min", "Max"}) {
    if (op.Type(slot).elements() != 1)
      return InvalidArgument("input ", slot, " must hold one value");
  }
  const ValueId low = limit("Min", "min");
  const ValueId high = limit("Max", "max");
  // Constant limits make a single pointwise step, which can be fused into a convolution.
  const Tensor known_low = op.ConstantOf(low);
  const Tensor known_high = op.ConstantOf(high);
  if (IsFloat(type.dtype) && known_low && known_high &&
      known_low.FloatAt(0) <= known_high.FloatAt(0)) {
    op.Replace(op.Emit("clip", {op.Input("X")},
                       {{"min", known_low.FloatAt(0)}, {"max", known_high.FloatAt(0)}}));
  } else {
    op.Replace(
        op.Emit("elementwise_min", {op.Emit("elementwise_max", {op.Input("X"), low}), high}));
  }
  return absl::OkStatus();
}

absl::Status InferClip(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  if (op.Has("Min") || op.Has("Max")) return InferClipByTensors(op);
  const double low = op.attrs().Float("min");
  const double high = op.attrs().Float("max");
  if (!(low <= high)) {
    return InvalidArgument("attribute 'min' is ", low, ", above attribute 'max', ", high);
  }
  FinishPointwise(op, {"X"}, op.Type("X").shape, {Kind::kClip, low, high});
  return absl::OkStatus();
}

absl::Status InferDropout(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  if (!op.attrs().Bool("is_test")) {
    return Unimplemented("attribute 'is_test' is false, but only inference is supported");
  }
  const bool scales = op.attrs().String("dropout_implementation") == "downgrade_in_infer";
  const double kept = scales ? 1 - op.attrs().Float("dropout_prob") : 1;
  op.Replace(op.Emit("scale", {op.Input("X")}, {{"scale", kept}}));
  return absl::OkStatus();
}

ValueId Above(OpContext& op, ValueId x, double threshold) {
  return op.Emit("greater_than", {x, ScalarLike(op, x, threshold)});
}

absl::Status InferSoftplus(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  const double beta = op.attrs().Float("beta");
  const double threshold = op.attrs().Float("threshold");
  if (beta == 1 && threshold >= kSoftplusIsLinear) {
    FinishPointwise(op, {"X"}, op.Type("X").shape, {Kind::kSoftplus});
    return absl::OkStatus();
  }
  const ValueId x = Widen(op, op.Input("X"));
  const ValueId scaled = Affine(op, x, beta);
  const ValueId smooth = Affine(op, op.Emit("softplus", {scaled}), 1 / beta);
  op.Replace(
      Cast(op, op.Emit("where", {Above(op, scaled, threshold), x, smooth}), op.Type("X").dtype));
  return absl::OkStatus();
}

absl::Status InferMish(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  if (op.attrs().Float("threshold") >= kSoftplusIsLinear) {
    FinishPointwise(op, {"X"}, op.Type("X").shape, {Kind::kMish});
  } else {
    const ValueId gate = op.Emit("tanh", {op.Emit("softplus", {op.Input("X")}, op.attrs())});
    op.Replace(op.Emit("elementwise_mul", {op.Input("X"), gate}));
  }
  return absl::OkStatus();
}

absl::Status InferBoundedRelu(OpContext& op) {
  op.Replace(op.Emit("clip", {op.Input("X")},
                     {{"min", op.attrs().Float("t_min")}, {"max", op.attrs().Float("t_max")}}));
  return absl::OkStatus();
}

ValueId Selu(OpContext& op, ValueId x) {
  return Affine(op, op.Emit("elu", {x}, {{"alpha", op.attrs().Float("alpha")}}),
                op.attrs().Float("scale"));
}

ValueId Celu(OpContext& op, ValueId x) {
  const double alpha = op.attrs().Float("alpha");
  const ValueId scaled = Affine(op, x, 1 / alpha);
  if (alpha > 0) return Affine(op, op.Emit("elu", {scaled}), alpha);
  return op.Emit("where", {Above(op, x, 0), x, Affine(op, op.Emit("expm1", {scaled}), alpha)});
}

ValueId LogSigmoid(OpContext& op, ValueId x) {
  return Affine(op, op.Emit("softplus", {Affine(op, x, -1)}), -1);
}

ValueId SoftRelu(OpContext& op, ValueId x) {
  const double limit = op.attrs().Float("threshold");
  return op.Emit("softplus", {op.Emit("clip", {x}, {{"min", -limit}, {"max", limit}})});
}

ValueId ScaledTanh(OpContext& op, ValueId x) {
  return Affine(op, op.Emit("tanh", {Affine(op, x, op.attrs().Float("scale_a"))}),
                op.attrs().Float("scale_b"));
}

ValueId TanhShrink(OpContext& op, ValueId x) {
  return op.Emit("elementwise_sub", {x, op.Emit("tanh", {x})});
}

ValueId ThresholdedRelu(OpContext& op, ValueId x) {
  return op.Emit("where", {Above(op, x, op.attrs().Float("threshold")), x,
                           ScalarLike(op, x, op.attrs().Float("value"))});
}

// 0 within `threshold` of 0, and elsewhere x moved toward 0 by `bias`.
ValueId Shrink(OpContext& op, ValueId x, double threshold, double bias) {
  const ValueId moved = op.Emit("elementwise_sub", {x, Affine(op, op.Emit("sign", {x}), bias)});
  return op.Emit("where", {Above(op, op.Emit("abs", {x}), threshold), moved, ScalarLike(op, x, 0)});
}

ValueId HardShrink(OpContext& op, ValueId x) {
  return Shrink(op, x, op.attrs().Float("threshold"), 0);
}

ValueId SoftShrink(OpContext& op, ValueId x) {
  return Shrink(op, x, op.attrs().Float("lambda"), op.attrs().Float("lambda"));
}

absl::Status InferShrink(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  const DType dtype = op.Type("X").dtype;
  const ValueId x = Cast(op, op.Input("X"), IsFloat(dtype) ? dtype : DType::kFloat64);
  op.Replace(Cast(op, Shrink(op, x, op.attrs().Float("lambda"), op.attrs().Float("bias")), dtype));
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterActivationOps(OpRegistry& registry) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return registry.AddAll({
      StepOp("abs", "The absolute value.", {Kind::kAbs}),
      PromotingIntegers(StepOp("exp", "The exponential.", {Kind::kExp})),
      StepOp("relu", "max(x, 0).", {Kind::kRelu}),
      StepOp("sigmoid", "1 / (1 + exp(-x)).", {Kind::kSigmoid}),
      StepOp("silu", "x * sigmoid(x).", {Kind::kSwish}),
      PromotingIntegers(StepOp("sqrt", "The square root.", {Kind::kSqrt})),
      StepOp("tanh", "The hyperbolic tangent.", {Kind::kTanh}),
      StepOp("swish", "x * sigmoid(x).", {Kind::kSwish}).Attr(FixedAttr("beta", 1)),
      StepOp("relu6", "clip(x, 0, 6).", {Kind::kClip, 0, 6}).Attr(FixedAttr("threshold", 6)),
      StepOp("hard_swish", "x * clip(x + 3, 0, 6) / 6.", {Kind::kHardSwish, 1.0 / 6, 0.5})
          .Attr(FixedAttr("threshold", 6))
          .Attr(FixedAttr("scale", 6))
          .Attr(FixedAttr("offset", 3)),
      StepOp("hard_sigmoid", "clip(slope * x + offset, 0, 1).",
             [](const Attributes& attrs) {
               return Pointwise{Kind::kHardSigmoid, attrs.Float("slope"), attrs.Float("offset")};
             })
          .Attr(FloatAttr("slope", "The slope of the linear part.").Default(0.2))
          .Attr(FloatAttr("offset", "The value at 0.").Default(0.5)),
      StepOp(
          "leaky_relu", "x where it is positive, alpha * x elsewhere.",
          [](const Attributes& attrs) { return Pointwise{Kind::kLeakyRelu, attrs.Float("alpha")}; })
          .Attr(FloatAttr("alpha", "The slope below 0.").Default(0.02)),
      StepOp("gelu", "x times the standard normal distribution function of x.",
             [](const Attributes& attrs) {
               return Pointwise{attrs.Bool("approximate") ? Kind::kGeluTanh : Kind::kGelu};
             })
          .Attr(BoolAttr("approximate", "Use the tanh approximation.").Default(false)),
      StepOp("softsign", "x / (1 + abs(x)).", {Kind::kSoftsign}),
      StepOp("elu", "x where it is positive, alpha * (exp(x) - 1) elsewhere.",
             [](const Attributes& attrs) { return Pointwise{Kind::kElu, attrs.Float("alpha")}; })
          .Attr(FloatAttr("alpha", "The factor below 0.").Default(1.0)),
      FormulaOp("selu", "scale * elu(x).", Selu)
          .Attr(FloatAttr("scale", "The factor throughout.").Default(1.0507009873554805))
          .Attr(FloatAttr("alpha", "The factor below 0.").Default(1.6732632423543772)),
      FormulaOp("celu", "x where it is positive, alpha * (exp(x / alpha) - 1) elsewhere.", Celu)
          .Attr(FloatAttr("alpha", "The scale of the curved part.").Default(1.0)),
      UnaryOp("softplus", "log(1 + exp(beta * x)) / beta.")
          .Attr(FloatAttr("beta", "The sharpness of the bend.").Default(1.0))
          .Attr(FloatAttr("threshold", "Where beta * x is above it, Out is x.").Default(20.0))
          .Infer(InferSoftplus),
      UnaryOp("mish", "x * tanh(softplus(x)).")
          .Attr(FloatAttr("threshold", "As for softplus.").Default(20.0))
          .Infer(InferMish),
      FormulaOp("soft_relu", "softplus(clip(x, -threshold, threshold)).", SoftRelu)
          .Attr(FloatAttr("threshold", "The limit of abs(x).").Default(40.0).AtLeast(0)),
      FormulaOp("logsigmoid", "log(sigmoid(x)).", LogSigmoid),
      FormulaOp("stanh", "scale_b * tanh(scale_a * x).", ScaledTanh)
          .Attr(FloatAttr("scale_a", "The input's factor.").Default(0.67))
          .Attr(FloatAttr("scale_b", "The result's factor.").Default(1.7159)),
      FormulaOp("tanh_shrink", "x - tanh(x).", TanhShrink),
      FormulaOp("thresholded_relu", "x where it is above `threshold`, `value` elsewhere.",
                ThresholdedRelu)
          .Attr(FloatAttr("threshold", "What x must exceed.").Default(1.0))
          .Attr(FloatAttr("value", "The result elsewhere.").Default(0.0)),
      FormulaOp("hard_shrink", "0 within `threshold` of 0, x elsewhere.", HardShrink)
          .Attr(FloatAttr("threshold", "What abs(x) must exceed.").Default(0.5)),
      FormulaOp("softshrink", "Moves x toward 0 by `lambda`, but not past it.", SoftShrink)
          .Attr(FloatAttr("lambda", "The distance.").Default(0.5).AtLeast(0)),
      UnaryOp("shrink", "0 within `lambda` of 0; elsewhere, x moved toward 0 by `bias`.")
          .Attr(FloatAttr("lambda", "What abs(x) must exceed.").Default(0.5).AtLeast(0))
          .Attr(FloatAttr("bias", "The distance.").Default(0.0))
          .Infer(InferShrink),
      UnaryOp("brelu", "clip(x, t_min, t_max).")
          .Attr(FloatAttr("t_min", "The lower limit.").Default(0.0))
          .Attr(FloatAttr("t_max", "The upper limit.").Default(24.0))
          .Infer(InferBoundedRelu),
      UnaryOp("clip", "Limits each element to [min, max].")
          .Input("Min", "One value that replaces `min`. If it is above the upper limit, that wins.",
                 kOptional)
          .Input("Max", "One value that replaces `max`.", kOptional)
          .Attr(FloatAttr("min", "The lower limit.").Default(-kInfinity))
          .Attr(FloatAttr("max", "The upper limit.").Default(kInfinity))
          .Infer(InferClip),
      UnaryOp("scale", "scale * x + bias. Both are truncated for an integer tensor.")
          .Input("ScaleTensor", "One value that replaces `scale`.", kOptional)
          .Attr(FloatAttr("scale", "The factor.").Default(1.0))
          .Attr(FloatAttr("bias", "The offset.").Default(0.0))
          .Attr(BoolAttr("bias_after_scale", "If false, scale * (x + bias).").Default(true))
          .Infer(InferScale),
      UnaryOp("dropout", "Dropout at inference: a copy, or a multiple of X.")
          .Input("Seed", "Unused.", kOptional)
          .Output("Mask", "Not computed.", kIntermediate)
          .Attr(FloatAttr("dropout_prob", "The share that training dropped.")
                    .Default(0.5)
                    .AtLeast(0)
                    .AtMost(1))
          .Attr(StringAttr("dropout_implementation",
                           "downgrade_in_infer multiplies by 1 - dropout_prob.")
                    .Default("downgrade_in_infer")
                    .OneOf({"downgrade_in_infer", "upscale_in_train"}))
          .Attr(BoolAttr("is_test", "Must be true.").Default(true))
          .Attr(BoolAttr("fix_seed", "Unused.").Default(false))
          .Attr(IntAttr("seed", "Unused.").Default(0))
          .Infer(InferDropout),
  });
}

}  // namespace opserve
