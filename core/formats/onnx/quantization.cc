#include "core/formats/onnx/quantization.h"

#include <algorithm>
#include <string>

namespace opserve::onnx_import {
namespace {

absl::Status ConvertAffine(OnnxNode& node, std::string_view op) {
  Attributes attrs = {{"axis", node.Int("axis", 1)}, {"block_size", node.Int("block_size", 0)}};
  if (node.Int("output_dtype", 0) != 0) {
    attrs.Set("out_dtype", PaddleNumber(node.DTypeAttr("output_dtype")));
  }
  if (node.Int("precision", 0) != 0 && node.DTypeAttr("precision") != DType::kFloat32) {
    return Unimplemented("precision ", OnnxDTypeName(node.Int("precision")));
  }
  node.Ignore({"saturate"});  // It is for 8-bit floats alone.
  return node.Return(node.Emit(op, {node.Input(0), node.Input(1), node.OptionalInput(2)}, attrs));
}

absl::Status ConvertDynamicQuantize(OnnxNode& node) {
  Vars range = node.EmitAll("quantization_range", {node.Input(0)});
  range.resize(2);
  return node.ReturnAll(
      {node.Emit("quantize_affine", {node.Input(0), range[0], range[1]}), range[0], range[1]});
}

absl::Status ConvertMatMulInteger(OnnxNode& node) {
  return node.Return(node.Emit("matmul_integer", {node.Input(0), node.Input(1),
                                                  node.OptionalInput(2), node.OptionalInput(3)}));
}

// The input's one value as a float32 scalar.
Var OneScale(OnnxNode& node, size_t input) {
  const Var scalar = node.Emit("reshape2", {node.Input(input)}, {{"shape", Ints()}});
  return node.Cast(scalar, DType::kFloat32);
}

// Quantises the sums of QLinearMatMul or QLinearConv, which have their scales and zero points at
// the same input positions. The weights' scale is broadcast from `axis` of `sums`. The three scales
// are combined into one multiplier so that ties round as in ONNX Runtime.
absl::Status Requantize(OnnxNode& node, const Var& sums, int64_t axis) {
  for (const size_t input : {1, 6}) {
    const Shape shape = node.KnownShape(node.Input(input)).value_or(Shape());
    if (std::ranges::any_of(shape, [](int64_t size) { return size > 1; })) {
      return Unimplemented("scales of shape ", ToString(shape), " for other than the weights");
    }
  }
  const Var weights = node.Cast(node.Input(4), DType::kFloat32);
  const Var multiplier =
      node.Emit("elementwise_div",
                {node.Emit("elementwise_mul", {OneScale(node, 1), weights}), OneScale(node, 6)});
  const Var steps = node.Emit("elementwise_mul", {sums, multiplier}, {{"axis", axis}});
  return node.Return(node.Emit("quantize_affine", {steps, node.Scalar(1), node.Input(7)}));
}

absl::Status ConvertQLinearMatMul(OnnxNode& node) {
  const Var sums =
      node.Emit("matmul_integer", {node.Input(0), node.Input(3), node.Input(2), node.Input(5)});
  return Requantize(node, node.Cast(sums, DType::kFloat32), -1);
}

// `values` in `dtype`, less a zero point that may vary along the first axis.
Var Centered(OnnxNode& node, const Var& values, const Var& zero_point, DType dtype) {
  if (zero_point.empty()) return node.Cast(values, dtype);
  return node.Emit("elementwise_sub", {node.Cast(values, dtype), node.Cast(zero_point, dtype)},
                   {{"axis", int64_t{0}}});
}

Var Convolve(OnnxNode& node, const Var& x, const Var& w) {
  Attributes attrs = {{"auto_pad", node.String("auto_pad", "NOTSET")},
                      {"groups", node.Int("group", 1)}};
  for (const char* name : {"kernel_shape", "strides", "dilations", "pads"}) {
    attrs.Set(name, node.IntList(name, {}));
  }
  return node.Emit("conv_nd", {x, w}, attrs);
}

// float64 holds every sum exactly.
absl::Status ConvertConvInteger(OnnxNode& node) {
  const Var x = Centered(node, node.Input(0), node.OptionalInput(2), DType::kFloat64);
  const Var w = Centered(node, node.Input(1), node.OptionalInput(3), DType::kFloat64);
  return node.Return(node.Cast(Convolve(node, x, w), DType::kInt32));
}

// float32 holds sums up to 2^24 exactly, and larger ones far more finely than the result's 8 bits.
absl::Status ConvertQLinearConv(OnnxNode& node) {
  const Var x = Centered(node, node.Input(0), node.Input(2), DType::kFloat32);
  const Var w = Centered(node, node.Input(3), node.Input(5), DType::kFloat32);
  Var sums = Convolve(node, x, w);
  if (node.HasInput(8)) {
    sums = node.Emit("elementwise_add", {sums, node.Cast(node.Input(8), DType::kFloat32)},
                     {{"axis", int64_t{1}}});
  }
  return Requantize(node, sums, 1);
}

}  // namespace

void RegisterQuantizationConverters(ConverterTable& table) {
  table["QuantizeLinear"] = [](OnnxNode& node) { return ConvertAffine(node, "quantize_affine"); };
  table["DequantizeLinear"] = [](OnnxNode& node) {
    return ConvertAffine(node, "dequantize_affine");
  };
  table["DynamicQuantizeLinear"] = ConvertDynamicQuantize;
  table["MatMulInteger"] = ConvertMatMulInteger;
  table["QLinearMatMul"] = ConvertQLinearMatMul;
  table["ConvInteger"] = ConvertConvInteger;
  table["QLinearConv"] = ConvertQLinearConv;
}

}  // namespace opserve::onnx_import
