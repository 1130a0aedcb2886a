// Mathematical functions of one tensor.

#include <cmath>
#include <numbers>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/unary.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

// tanh(x / 2) * (exp(x) + 1) keeps the digits that exp(x) - 1 loses near 0.
ValueId Expm1(OpContext& op, ValueId x) {
  return op.Emit("elementwise_mul",
                 {op.Emit("tanh", {Affine(op, x, 0.5)}), Affine(op, op.Emit("exp", {x}), 1, 1)});
}

// In float64, so that powers of the base give whole numbers.
ValueId Logarithm(OpContext& op, ValueId x, double log_of_base) {
  const ValueId natural = op.Emit("log", {Cast(op, x, DType::kFloat64)});
  return op.Emit("elementwise_div", {natural, ScalarLike(op, natural, log_of_base)});
}

ValueId Log2(OpContext& op, ValueId x) { return Logarithm(op, x, std::numbers::ln2); }
ValueId Log10(OpContext& op, ValueId x) { return Logarithm(op, x, std::numbers::ln10); }
ValueId Rsqrt(OpContext& op, ValueId x) { return op.Emit("reciprocal", {op.Emit("sqrt", {x})}); }

absl::Status InferPow(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  const SymbolicType type = op.Type("X");
  const double factor = op.attrs().Float("factor");
  if (op.Has("FactorTensor")) {
    if (op.Type("FactorTensor").elements() != 1) {
      return InvalidArgument("input FactorTensor must hold one value");
    }
    const ValueId exponent = op.Reshape(op.Input("FactorTensor"), {});
    op.Replace(op.Emit("mixed_pow", {op.Input("X"), exponent}));
  } else if (!IsFloat(type.dtype) && factor != std::trunc(factor)) {
    return Unimplemented("attribute 'factor' is ", factor, ": it must be whole for an integer X");
  } else {
    FinishPointwise(op, {"X"}, type.shape, {Kind::kPower, factor});
  }
  return absl::OkStatus();
}

absl::Status InferSquare(OpContext& op) {
  op.Replace(op.Emit("pow", {op.Input("X")}, {{"factor", 2.0}}));
  return absl::OkStatus();
}

absl::Status InferRound(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  const SymbolicType type = op.Type("X");
  const int64_t decimals = op.attrs().Int("decimals");
  const bool to_even = op.attrs().Bool("half_to_even");
  if (!IsFloat(type.dtype)) {
    if (decimals < 0) {
      return Unimplemented("attribute 'decimals' is ", decimals, ", for an integer X");
    }
    op.Replace(op.Input("X"));
  } else if (decimals == 0) {
    FinishPointwise(op, {"X"}, type.shape, {to_even ? Kind::kRound : Kind::kRoundAway});
  } else {
    const ValueId x = Widen(op, op.Input("X"));
    const ValueId unit = ScalarLike(op, x, std::pow(10.0, std::abs(decimals)));
    const ValueId scaled = op.Emit(decimals > 0 ? "elementwise_mul" : "elementwise_div", {x, unit});
    const ValueId whole = op.Emit("round", {scaled}, {{"half_to_even", to_even}});
    op.Replace(Cast(op,
                    op.Emit(decimals > 0 ? "elementwise_div" : "elementwise_mul", {whole, unit}),
                    type.dtype));
  }
  return absl::OkStatus();
}

absl::Status InferTrunc(OpContext& op) {
  const ValueId x = op.Input("X");
  const ValueId magnitude = op.Emit("floor", {op.Emit("abs", {x})});
  op.Replace(op.Emit("elementwise_mul", {magnitude, op.Emit("sign", {x})}));
  return absl::OkStatus();
}

absl::Status InferIncrement(OpContext& op) {
  op.Replace(Affine(op, op.Input("X"), 1, op.attrs().Float("step")));
  return absl::OkStatus();
}

OpSchema RealFunction(const char* name, const char* doc, Kind kind) {
  return PromotingIntegers(StepOp(name, doc, {kind}));
}

}  // namespace

absl::Status RegisterMathOps(OpRegistry& registry) {
  return registry.AddAll({
      RealFunction("acos", "The inverse cosine.", Kind::kAcos),
      RealFunction("acosh", "The inverse hyperbolic cosine.", Kind::kAcosh),
      RealFunction("asin", "The inverse sine.", Kind::kAsin),
      RealFunction("asinh", "The inverse hyperbolic sine.", Kind::kAsinh),
      RealFunction("atan", "The inverse tangent.", Kind::kAtan),
      RealFunction("atanh", "The inverse hyperbolic tangent.", Kind::kAtanh),
      RealFunction("cos", "The cosine.", Kind::kCos),
      RealFunction("cosh", "The hyperbolic cosine.", Kind::kCosh),
      RealFunction("erf", "The error function.", Kind::kErf),
      RealFunction("log", "The natural logarithm.", Kind::kLog),
      RealFunction("log1p", "log(1 + x).", Kind::kLog1p),
      RealFunction("reciprocal", "1 / x.", Kind::kReciprocal),
      RealFunction("sin", "The sine.", Kind::kSin),
      RealFunction("sinh", "The hyperbolic sine.", Kind::kSinh),
      RealFunction("tan", "The tangent.", Kind::kTan),
      PromotingIntegers(FormulaOp("expm1", "exp(x) - 1.", Expm1)),
      PromotingIntegers(FormulaOp("log2", "The logarithm to base 2.", Log2)),
      PromotingIntegers(FormulaOp("log10", "The logarithm to base 10.", Log10)),
      PromotingIntegers(FormulaOp("rsqrt", "1 / sqrt(x).", Rsqrt)),
      StepOp("ceil", "Rounds up to a whole number.", {Kind::kCeil}),
      StepOp("floor", "Rounds down to a whole number.", {Kind::kFloor}),
      StepOp("sign", "-1, 0 or 1. NaN stays NaN.", {Kind::kSign}),
      UnaryOp("trunc", "Rounds toward zero.").Infer(InferTrunc),
      UnaryOp("round", "Rounds to the nearest number.")
          .Attr(IntAttr("decimals", "How many decimal places to keep.")
                    .Default(0)
                    .AtLeast(-30)
                    .AtMost(30))
          .Attr(BoolAttr("half_to_even",
                         "Halves go to the even number, as in Paddle 3 and ONNX, and not away "
                         "from zero, as in Paddle 2.")
                    .Default(false))
          .Infer(InferRound),
      UnaryOp("square", "x * x. Integers wrap.").Infer(InferSquare),
      UnaryOp("pow", "x to the power of `factor`. Integers wrap.")
          .Input("FactorTensor", "One value that replaces `factor`.", kOptional)
          .Attr(FloatAttr("factor", "The exponent.").Default(1.0))
          .Infer(InferPow),
      UnaryOp("increment", "x + step.")
          .Attr(FloatAttr("step", "What to add; truncated for an integer tensor.").Default(1.0))
          .Infer(InferIncrement),
  });
}

}  // namespace opserve
