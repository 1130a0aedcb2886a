// Elementwise functions of one tensor.

#include <functional>
#include <limits>
#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

OpSchema Unary(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "Any tensor.")
      .Output("Out", "Of X's shape and dtype.");
}

// `step_of` reads the function's parameters from the attributes.
OpSchema Activation(std::string name, std::string doc,
                    const std::function<Pointwise(const Attributes&)>& step_of) {
  return Unary(std::move(name), std::move(doc)).Infer([step_of](OpContext& op) -> absl::Status {
    const Pointwise step = step_of(op.attrs());
    const bool takes_integers = step.kind == Kind::kAbs || step.kind == Kind::kRelu;
    ABSL_RETURN_IF_ERROR(takes_integers ? ExpectNumber(op, "X") : ExpectFloat(op, "X"));
    FinishPointwise(op, {"X"}, op.Type("X").shape, step);
    return absl::OkStatus();
  });
}

OpSchema Activation(std::string name, std::string doc, Pointwise step) {
  return Activation(std::move(name), std::move(doc), [step](const Attributes&) { return step; });
}

AttrSpec FixedAttr(std::string name, double value) {
  return FloatAttr(std::move(name), "Has no effect, as in current Paddle.").Default(value);
}

absl::Status InferScale(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  const TensorType type = op.Type("X");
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

absl::Status InferClip(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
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

}  // namespace

absl::Status RegisterActivationOps(OpRegistry& registry) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return registry.AddAll({
      Activation("abs", "The absolute value.", {Kind::kAbs}),
      Activation("exp", "The exponential.", {Kind::kExp}),
      Activation("relu", "max(x, 0).", {Kind::kRelu}),
      Activation("sigmoid", "1 / (1 + exp(-x)).", {Kind::kSigmoid}),
      Activation("silu", "x * sigmoid(x).", {Kind::kSwish}),
      Activation("sqrt", "The square root.", {Kind::kSqrt}),
      Activation("tanh", "The hyperbolic tangent.", {Kind::kTanh}),
      Activation("swish", "x * sigmoid(x).", {Kind::kSwish}).Attr(FixedAttr("beta", 1)),
      Activation("relu6", "clip(x, 0, 6).", {Kind::kClip, 0, 6}).Attr(FixedAttr("threshold", 6)),
      Activation("hard_swish", "x * clip(x + 3, 0, 6) / 6.", {Kind::kHardSwish, 1.0 / 6, 0.5})
          .Attr(FixedAttr("threshold", 6))
          .Attr(FixedAttr("scale", 6))
          .Attr(FixedAttr("offset", 3)),
      Activation("hard_sigmoid", "clip(slope * x + offset, 0, 1).",
                 [](const Attributes& attrs) {
                   return Pointwise{Kind::kHardSigmoid, attrs.Float("slope"),
                                    attrs.Float("offset")};
                 })
          .Attr(FloatAttr("slope", "The slope of the linear part.").Default(0.2))
          .Attr(FloatAttr("offset", "The value at 0.").Default(0.5)),
      Activation(
          "leaky_relu", "x where it is positive, alpha * x elsewhere.",
          [](const Attributes& attrs) { return Pointwise{Kind::kLeakyRelu, attrs.Float("alpha")}; })
          .Attr(FloatAttr("alpha", "The slope below 0.").Default(0.02)),
      Activation("gelu", "x times the standard normal distribution function of x.",
                 [](const Attributes& attrs) {
                   return Pointwise{attrs.Bool("approximate") ? Kind::kGeluTanh : Kind::kGelu};
                 })
          .Attr(BoolAttr("approximate", "Use the tanh approximation.").Default(false)),
      Unary("clip", "Limits each element to [min, max].")
          .Attr(FloatAttr("min", "The lower limit.").Default(-kInfinity))
          .Attr(FloatAttr("max", "The upper limit.").Default(kInfinity))
          .Infer(InferClip),
      Unary("scale", "scale * x + bias. Both are truncated for an integer tensor.")
          .Input("ScaleTensor", "One value that replaces `scale`.", kOptional)
          .Attr(FloatAttr("scale", "The factor.").Default(1.0))
          .Attr(FloatAttr("bias", "The offset.").Default(0.0))
          .Attr(BoolAttr("bias_after_scale", "If false, scale * (x + bias).").Default(true))
          .Infer(InferScale),
      Unary("dropout", "Dropout at inference: a copy, or a multiple of X.")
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
