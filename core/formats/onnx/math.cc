// Arithmetic, activations, comparisons, reductions and sorting.

#include <string>
#include <utility>

#include "core/formats/onnx/converter.h"
#include "core/tensor/float_limits.h"

namespace opserve::onnx_import {
namespace {

// ONNX's name and ours, for ops that have the same inputs and no attributes.
constexpr std::pair<const char*, const char*> kSameOps[] = {
    {"Abs", "abs"},
    {"Acos", "acos"},
    {"Acosh", "acosh"},
    {"Add", "elementwise_add"},
    {"And", "logical_and"},
    {"Asin", "asin"},
    {"Asinh", "asinh"},
    {"Atan", "atan"},
    {"Atanh", "atanh"},
    {"BitwiseAnd", "bitwise_and"},
    {"BitwiseNot", "bitwise_not"},
    {"BitwiseOr", "bitwise_or"},
    {"BitwiseXor", "bitwise_xor"},
    {"Ceil", "ceil"},
    {"Cos", "cos"},
    {"Cosh", "cosh"},
    {"Div", "elementwise_div"},
    {"Equal", "equal"},
    {"Exp", "exp"},
    {"Floor", "floor"},
    {"Greater", "greater_than"},
    {"GreaterOrEqual", "greater_equal"},
    {"HardSwish", "hard_swish"},
    {"IsNaN", "isnan_v2"},
    {"Less", "less_than"},
    {"LessOrEqual", "less_equal"},
    {"Log", "log"},
    {"Mish", "mish"},
    {"Mul", "elementwise_mul"},
    {"Not", "logical_not"},
    {"Or", "logical_or"},
    {"Pow", "mixed_pow"},
    {"Reciprocal", "reciprocal"},
    {"Relu", "relu"},
    {"Sigmoid", "sigmoid"},
    {"Sign", "sign"},
    {"Sin", "sin"},
    {"Sinh", "sinh"},
    {"Softplus", "softplus"},
    {"Softsign", "softsign"},
    {"Sqrt", "sqrt"},
    {"Sub", "elementwise_sub"},
    {"Tan", "tan"},
    {"Tanh", "tanh"},
    {"Where", "where"},
    {"Xor", "logical_xor"},
    {"com.microsoft.Gelu", "gelu"},
};

// Early opsets allow integers, and keep their dtype.
absl::Status ConvertErf(OnnxNode& node) {
  const Var result = node.Emit("erf", {node.Input(0)});
  const std::optional<DType> dtype = node.KnownDType(node.Input(0));
  return node.Return(dtype && IsFloat(*dtype) ? result : node.CastLike(result, node.Input(0)));
}

absl::Status ConvertGelu(OnnxNode& node) {
  const std::string approximate = node.String("approximate");
  if (approximate != "none" && approximate != "tanh") {
    return InvalidArgument("attribute 'approximate' is ", Quote(approximate));
  }
  return node.Return(node.Emit("gelu", {node.Input(0)}, {{"approximate", approximate == "tanh"}}));
}

absl::Status ConvertSwish(OnnxNode& node) {
  const Var x = node.Input(0);
  const double alpha = node.Float("alpha");
  if (alpha == 1) return node.Return(node.Emit("silu", {x}));
  const Var gate = node.Emit("sigmoid", {node.Emit("scale", {x}, {{"scale", alpha}})});
  return node.Return(node.Emit("elementwise_mul", {x, gate}));
}

absl::Status ConvertClip(OnnxNode& node) {
  // A limit that is left out is the dtype's largest finite number, so infinities are clipped.
  Attributes attrs;
  if (const auto dtype = node.KnownDType(node.Input(0)); dtype && IsFloat(*dtype)) {
    attrs = {{"min", -LargestFinite(*dtype)}, {"max", LargestFinite(*dtype)}};
  }
  return node.Return(node.Emit(
      "clip", {node.Input(0), node.AttrOrInput("min", 1), node.AttrOrInput("max", 2)}, attrs));
}

absl::Status ConvertMod(OnnxNode& node) {
  return node.Return(
      node.Emit("elementwise_mod", {node.Input(0), node.Input(1)}, {{"fmod", node.Bool("fmod")}}));
}

absl::Status ConvertBitShift(OnnxNode& node) {
  const std::string direction = node.String("direction");
  if (direction != "LEFT" && direction != "RIGHT") {
    return InvalidArgument("attribute 'direction' is ", Quote(direction));
  }
  return node.Return(node.Emit(direction == "LEFT" ? "bitwise_left_shift" : "bitwise_right_shift",
                               {node.Input(0), node.Input(1)}));
}

absl::Status ConvertBitCast(OnnxNode& node) {
  return node.Return(node.Emit("reinterpret_bits", {node.Input(0)},
                               {{"dtype", PaddleNumber(node.DTypeAttr("to"))}}));
}

absl::Status ConvertIsInf(OnnxNode& node) {
  return node.Return(node.Emit("isinf_v2", {node.Input(0)},
                               {{"detect_positive", node.Bool("detect_positive")},
                                {"detect_negative", node.Bool("detect_negative")}}));
}

absl::Status ConvertSum(OnnxNode& node) { return node.Return(node.Emit("sum", node.Inputs())); }

absl::Status ConvertMean(OnnxNode& node) {
  const Var sum = node.Emit("sum", node.Inputs());
  const Var count = node.ScalarLike(static_cast<double>(node.input_count()), sum);
  return node.Return(node.Emit("elementwise_div", {sum, count}));
}

// Applies a binary op to any number of inputs.
Converter Chain(const char* op) {
  return [op](OnnxNode& node) {
    Var result = node.Input(0);
    for (size_t i = 1; i < node.input_count(); ++i) result = node.Emit(op, {result, node.Input(i)});
    return node.Return(result);
  };
}

// `first`, if given, is applied to each element beforehand.
Converter Reduce(std::string op, const char* first = nullptr) {
  return [op = std::move(op), first](OnnxNode& node) {
    const char* const axes = op == "logsumexp" ? "axis" : "dim";
    Attributes attrs = {{op == "logsumexp" ? "keepdim" : "keep_dim", node.Bool("keepdims")},
                        {"noop_with_empty_dim", node.Bool("noop_with_empty_axes", false)}};
    if (op == "reduce_sum") attrs.Set("keep_dtype", true);
    const Var given = node.OptionalInput(1);
    if (given.empty()) attrs.Set(axes, node.IntList("axes", {}));
    const Var x = first == nullptr ? node.Input(0) : node.Emit(first, {node.Input(0)});
    return node.Return(node.Emit(op, {x}, attrs, {{axes, given}}));
  };
}

Converter ArgExtreme(const char* op) {
  return [op](OnnxNode& node) {
    return node.Return(node.Emit(op, {node.Input(0)},
                                 {{"axis", node.Int("axis")},
                                  {"keepdims", node.Bool("keepdims")},
                                  {"select_last_index", node.Bool("select_last_index", false)}}));
  };
}

Converter Cumulative(const char* op, const char* axis) {
  return [op, axis](OnnxNode& node) {
    return node.Return(
        node.Emit(op, {node.Input(0)},
                  {{"exclusive", node.Bool("exclusive")}, {"reverse", node.Bool("reverse")}},
                  {{axis, node.Input(1)}}));
  };
}

absl::Status ConvertTopK(OnnxNode& node) {
  node.Ignore({"sorted"});
  return node.ReturnAll(
      node.EmitAll("top_k_v2", {node.Input(0)},
                   {{"axis", node.Int("axis")}, {"largest", node.Bool("largest", true)}},
                   {{"k", node.opset() < 10 ? node.Int64Scalar(node.Int("k")) : node.Input(1)}}));
}

absl::Status ConvertHardmax(OnnxNode& node) {
  return node.Return(node.Emit("hardmax", {node.Input(0)},
                               {{"axis", node.Int("axis")}, {"to_last_axis", node.opset() < 13}}));
}

}  // namespace

void RegisterMathConverters(ConverterTable& table) {
  for (const auto& [theirs, ours] : kSameOps) table[theirs] = Rename(ours);
  // Adding -0, unlike adding 0, keeps the sign of a zero.
  table["Neg"] = Rename("scale", {{"scale", -1.0}, {"bias", -0.0}});
  table["Round"] = Rename("round", {{"half_to_even", true}});
  table["Erf"] = ConvertErf;
  table["Mod"] = ConvertMod;
  table["Sum"] = ConvertSum;
  table["Mean"] = ConvertMean;
  table["Max"] = Chain("elementwise_max");
  table["Min"] = Chain("elementwise_min");
  table["BitCast"] = ConvertBitCast;
  table["BitShift"] = ConvertBitShift;
  table["IsInf"] = ConvertIsInf;

  table["Celu"] = Rename("celu", {}, {{"alpha", "alpha"}});
  table["Clip"] = ConvertClip;
  table["Elu"] = Rename("elu", {}, {{"alpha", "alpha"}});
  table["Gelu"] = ConvertGelu;
  table["HardSigmoid"] = Rename("hard_sigmoid", {}, {{"alpha", "slope"}, {"beta", "offset"}});
  table["LeakyRelu"] = Rename("leaky_relu", {}, {{"alpha", "alpha"}});
  table["Selu"] = Rename("selu", {}, {{"alpha", "alpha"}, {"gamma", "scale"}});
  table["Shrink"] = Rename("shrink", {}, {{"lambd", "lambda"}, {"bias", "bias"}});
  table["Swish"] = ConvertSwish;
  table["ThresholdedRelu"] = Rename("thresholded_relu", {}, {{"alpha", "threshold"}});

  table["ReduceL1"] = Reduce("reduce_sum", "abs");
  table["ReduceL2"] = Reduce("frobenius_norm");
  table["ReduceLogSum"] = Reduce("reduce_log_sum");
  table["ReduceLogSumExp"] = Reduce("logsumexp");
  table["ReduceMax"] = Reduce("reduce_max");
  table["ReduceMean"] = Reduce("reduce_mean");
  table["ReduceMin"] = Reduce("reduce_min");
  table["ReduceProd"] = Reduce("reduce_prod");
  table["ReduceSum"] = Reduce("reduce_sum");
  table["ReduceSumSquare"] = Reduce("reduce_sum", "square");
  table["LpNormalization"] = Rename("lp_normalize", {}, {{"axis", "axis"}, {"p", "p"}});

  table["ArgMax"] = ArgExtreme("arg_max");
  table["ArgMin"] = ArgExtreme("arg_min");
  table["CumProd"] = Cumulative("cumprod", "dim");
  table["CumSum"] = Cumulative("cumsum", "axis");
  table["Hardmax"] = ConvertHardmax;
  table["TopK"] = ConvertTopK;
}

}  // namespace opserve::onnx_import
