// The ops that ONNX Runtime's quantisers write. Most become the float op between a dequantisation
// and a quantisation, which is how the other format of quantised models writes them.

#include "core/formats/onnx/converter.h"
#include "core/formats/onnx/quantization.h"

namespace opserve::onnx_import {
namespace {

// The tensor at this input, which its scale and its zero point follow.
Var Dequantize(OnnxNode& node, size_t input) {
  return node.Emit("dequantize_affine",
                   {node.Input(input), node.Input(input + 1), node.OptionalInput(input + 2)});
}

// Without a zero point, the result has the dtype of input `like`.
absl::Status ReturnQuantized(OnnxNode& node, const Var& y, size_t scale, size_t like = 0) {
  const Var zero =
      node.HasInput(scale + 1) ? node.Input(scale + 1) : node.ScalarLike(0, node.Input(like));
  return node.Return(node.Emit("quantize_affine", {y, node.Input(scale), zero}));
}

Converter Binary(std::string op) {
  return [op = std::move(op)](OnnxNode& node) {
    return ReturnQuantized(node, node.Emit(op, {Dequantize(node, 0), Dequantize(node, 3)}), 6);
  };
}

absl::Status Unary(OnnxNode& node, std::string_view op, const Attributes& attrs = {}) {
  if (node.Bool("channels_last", false)) return Unimplemented("attribute 'channels_last'");
  return ReturnQuantized(node, node.Emit(op, {Dequantize(node, 0)}, attrs), 3);
}

absl::Status ConvertAveragePool(OnnxNode& node) {
  Attributes attrs = WindowAttrs(node);
  for (const char* name : {"ceil_mode", "count_include_pad"})
    attrs.Set(name, node.Bool(name, false));
  return Unary(node, "average_pool_nd", attrs);
}

absl::Status ConvertSoftmax(OnnxNode& node) {
  return Unary(node, "softmax",
               {{"axis", node.Int("axis", -1)}, {"flatten", node.Int("opset") < 13}});
}

absl::Status ConvertConcat(OnnxNode& node) {
  Vars pieces = {Dequantize(node, 2)};
  for (size_t input = 5; input < node.input_count(); input += 3) {
    pieces.push_back(Dequantize(node, input));
  }
  return ReturnQuantized(node, node.Emit("concat", pieces, {{"axis", node.Int("axis")}}), 0, 2);
}

absl::Status ConvertWhere(OnnxNode& node) {
  return ReturnQuantized(
      node, node.Emit("where", {node.Input(0), Dequantize(node, 1), Dequantize(node, 4)}), 7, 1);
}

absl::Status ConvertQGemm(OnnxNode& node) {
  const auto factor = [&](size_t input, const char* flag) {
    if (!node.Bool(flag, false)) return node.Input(input);
    return node.Emit("transpose2", {node.Input(input)}, {{"axis", Ints{1, 0}}});
  };
  const Var sums = node.Emit(
      "matmul_integer", {factor(0, "transA"), factor(3, "transB"), node.Input(2), node.Input(5)});
  const Var scale = node.Mul(node.Scalar(node.Float("alpha", 1)), node.Input(1));
  Var y = ScaleSums(node, sums, scale, node.Input(4), -1);
  if (node.HasInput(6)) y = node.Add(y, ScaleSums(node, node.Input(6), scale, node.Input(4), -1));
  return node.HasInput(7) ? ReturnQuantized(node, y, 7) : node.Return(y);
}

absl::Status ConvertDynamicQuantizeMatMul(OnnxNode& node) {
  const Vars x = QuantizeDynamically(node, node.Input(0));
  const Var sums = node.Emit("matmul_integer", {x[0], node.Input(1), x[2], node.OptionalInput(3)});
  return node.Return(
      node.Add(ScaleSums(node, sums, x[1], node.Input(2), -1), node.OptionalInput(4)));
}

absl::Status ConvertMatMulIntegerToFloat(OnnxNode& node) {
  const Var sums = node.Emit("matmul_integer", {node.Input(0), node.Input(1), node.OptionalInput(4),
                                                node.OptionalInput(5)});
  const Var y = ScaleSums(node, sums, node.Cast(node.Input(2), DType::kFloat32),
                          node.Cast(node.Input(3), DType::kFloat32), -1);
  return node.Return(node.Add(node.CastLike(y, node.Input(2)), node.OptionalInput(6)));
}

}  // namespace

void RegisterQLinearConverters(ConverterTable& table) {
  const ConverterTable own = {
      {"DynamicQuantizeMatMul", ConvertDynamicQuantizeMatMul},
      {"MatMulIntegerToFloat", ConvertMatMulIntegerToFloat},
      {"QGemm", ConvertQGemm},
      {"QLinearAdd", Binary("elementwise_add")},
      {"QLinearAveragePool", ConvertAveragePool},
      {"QLinearConcat", ConvertConcat},
      {"QLinearGlobalAveragePool",
       [](OnnxNode& node) { return Unary(node, "average_pool_nd", {{"global_pooling", true}}); }},
      {"QLinearLeakyRelu",
       [](OnnxNode& node) {
         return Unary(node, "leaky_relu", {{"alpha", node.Float("alpha", 0.01F)}});
       }},
      {"QLinearMul", Binary("elementwise_mul")},
      {"QLinearSigmoid", [](OnnxNode& node) { return Unary(node, "sigmoid"); }},
      {"QLinearSoftmax", ConvertSoftmax},
      {"QLinearWhere", ConvertWhere},
  };
  for (const auto& [type, converter] : own) table["com.microsoft." + type] = converter;
}

}  // namespace opserve::onnx_import
