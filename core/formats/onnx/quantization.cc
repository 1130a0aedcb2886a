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
  return node.ReturnAll(QuantizeDynamically(node, node.Input(0)));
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

// `values` as floats, less a zero point that may vary along the first axis.
Var Centered(OnnxNode& node, const Var& values, const Var& zero_point) {
  return node.Emit("elementwise_sub",
                   {node.Cast(values, DType::kFloat32), node.Cast(zero_point, DType::kFloat32)},
                   {{"axis", int64_t{0}}});
}

Attributes ConvAttrs(OnnxNode& node) {
  Attributes attrs = WindowAttrs(node);
  attrs.Set("groups", node.Int("group", 1));
  return attrs;
}

// Whether the integer kernels take it.
bool IsPlanarFilter(OnnxNode& node, const Var& filter) {
  const std::optional<Shape> shape = node.KnownShape(filter);
  return node.IsConstant(filter) && shape && shape->size() <= 4;
}

absl::Status ConvertConvInteger(OnnxNode& node) {
  return node.Return(
      node.Emit("conv_integer",
                {node.Input(0), node.Input(1), "", node.OptionalInput(2), node.OptionalInput(3)},
                ConvAttrs(node)));
}

absl::Status ConvertQLinearConv(OnnxNode& node) {
  const Var bias = node.OptionalInput(8);
  if (IsPlanarFilter(node, node.Input(3))) {
    const Var sums = node.Emit("conv_integer",
                               {node.Input(0), node.Input(3), bias, node.Input(2), node.Input(5)},
                               ConvAttrs(node));
    return Requantize(node, node.Cast(sums, DType::kFloat32), 1);
  }
  // float32 holds sums up to 2^24 exactly, and larger ones far more finely than the result's 8
  // bits.
  const Vars inputs = {Centered(node, node.Input(0), node.Input(2)),
                       Centered(node, node.Input(3), node.Input(5)),
                       bias.empty() ? bias : node.Cast(bias, DType::kFloat32)};
  return Requantize(node, node.Emit("conv_nd", inputs, ConvAttrs(node)), 1);
}

bool HasOneScale(OnnxNode& node, const Dequantized& source) {
  const std::optional<Shape> shape = node.KnownShape(source.scale);
  return shape == Shape() || shape == Shape{1};
}

// The source of an input, if that is bytes with float32 scales.
std::optional<Dequantized> BytesOf(OnnxNode& node, size_t input) {
  std::optional<Dequantized> source = node.FindDequantized(node.Input(input));
  if (!source) return {};
  const std::optional<DType> dtype =
      node.KnownDType(source->zero_point.empty() ? source->values : source->zero_point);
  return (dtype == DType::kInt8 || dtype == DType::kUInt8) &&
                 node.KnownDType(source->scale) == DType::kFloat32
             ? source
             : std::nullopt;
}

Var Transposed(OnnxNode& node, const Var& matrix) {
  return node.Emit("transpose2", {matrix}, {{"axis", Ints{1, 0}}});
}

// `shape` is that of the weights as they are stored.
Var MultiplyBlockwise(OnnxNode& node, const Dequantized& w, const Shape& shape, bool transposed) {
  const int64_t columns = shape[transposed ? 0 : 1];
  const auto by_block = [&](const Var& values) {
    if (w.block_size > 0) return transposed ? Transposed(node, values) : values;
    return node.Emit("expand_v2", {node.Reshape(values, {1, -1})}, {{"shape", Ints{1, columns}}});
  };
  return node.Emit("blockwise_matmul",
                   {node.Input(0), w.values, by_block(w.scale),
                    w.zero_point.empty() ? node.Scalar(0) : by_block(w.zero_point)},
                   {{"block_size", w.block_size > 0 ? w.block_size : shape[transposed ? 1 : 0]},
                    {"bits", w.bits},
                    {"trans_y", transposed}});
}

absl::Status ConvertMatMulNBits(OnnxNode& node) {
  const int64_t bits = node.Int("bits", 4);
  const int64_t block = node.Int("block_size");
  const int64_t columns = node.Int("N");
  if (bits != 4 && bits != 8) return Unimplemented("weights of ", bits, " bits");
  if (block < 1 || columns < 1 || node.Int("K") < 1) {
    return InvalidArgument("attributes 'K', 'N' and 'block_size' must be positive");
  }
  node.Ignore({"accuracy_level"});  // It only allows less accuracy than float32.
  const auto by_column = [&](const Var& var) { return node.Reshape(var, {columns, -1}); };
  Var zeros = node.OptionalInput(3);
  if (bits == 4 && node.KnownDType(zeros) == DType::kUInt8) {
    const Var pairs = node.Cast(by_column(zeros), DType::kInt32);
    const Var base = node.Scalar(16, DType::kInt32);
    const Vars halves = {node.Emit("elementwise_mod", {pairs, base}),
                         node.Emit("elementwise_floordiv", {pairs, base})};
    zeros = node.Emit(
        "slice", {by_column(node.Emit("stack", halves, {{"axis", -1}}))},
        {{"axes", Ints{1}}, {"starts", Ints{0}}, {"ends", Ints{(node.Int("K") - 1) / block + 1}}});
  }
  const Var y = node.Emit(
      "blockwise_matmul",
      {node.Input(0), by_column(node.Input(1)), Transposed(node, by_column(node.Input(2))),
       zeros.empty() ? node.Scalar(1 << (bits - 1)) : Transposed(node, by_column(zeros))},
      {{"block_size", block}, {"bits", bits}, {"packed", bits == 4}, {"trans_y", true}});
  return node.Return(node.Add(y, node.OptionalInput(5)));
}

}  // namespace

Vars QuantizeDynamically(OnnxNode& node, const Var& x) {
  Vars range = node.EmitAll("quantization_range", {x});
  range.resize(2);
  return {node.Emit("quantize_affine", {x, range[0], range[1]}), range[0], range[1]};
}

Var ScaleSums(OnnxNode& node, const Var& sums, const Var& x_scale, const Var& w_scale,
              int64_t axis) {
  return node.Emit("elementwise_mul",
                   {node.Cast(sums, DType::kFloat32), node.Mul(x_scale, w_scale)},
                   {{"axis", axis}});
}

Var ConvolveQuantized(OnnxNode& node, const Attributes& window) {
  const std::optional<Dequantized> x = BytesOf(node, 0);
  const std::optional<Dequantized> w = BytesOf(node, 1);
  if (!x || !w || !HasOneScale(node, *x) || !IsPlanarFilter(node, w->values) ||
      !(HasOneScale(node, *w) || (w->axis == 0 && w->block_size == 0))) {
    return {};
  }
  const Var sums =
      node.Emit("conv_integer", {x->values, w->values, "", x->zero_point, w->zero_point}, window);
  Var y = ScaleSums(node, sums, x->scale, w->scale, 1);
  if (!node.HasInput(2)) return y;
  return node.Emit("elementwise_add", {y, node.Input(2)}, {{"axis", int64_t{1}}});
}

Var MultiplyQuantized(OnnxNode& node, bool transposed) {
  std::optional<Dequantized> w = BytesOf(node, 1);
  if (!w || !node.IsConstant(w->values)) return {};
  const Shape shape = node.KnownShape(w->values).value_or(Shape());
  if (shape.size() != 2 || shape[0] < 1 || shape[1] < 1 || w->axis < -2 || w->axis > 1) return {};
  const bool along_columns = (w->axis + 2) % 2 == (transposed ? 0 : 1);
  if (HasOneScale(node, *w)) {
    w->block_size = 0;
  } else if (along_columns == (w->block_size != 0) || w->block_size % 8 != 0 || w->block_size < 0) {
    return {};
  }
  const std::optional<Dequantized> x = BytesOf(node, 0);
  if (!x || !HasOneScale(node, *x) || w->block_size > 0) {
    return MultiplyBlockwise(node, *w, shape, transposed);
  }
  const Var sums =
      node.Emit("matmul_integer", {x->values, transposed ? Transposed(node, w->values) : w->values,
                                   x->zero_point, w->zero_point});
  return ScaleSums(node, sums, node.Reshape(x->scale, {}), w->scale, -1);
}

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
  table["com.microsoft.QuantizeLinear"] = table["QuantizeLinear"];
  table["com.microsoft.DequantizeLinear"] = table["DequantizeLinear"];
  table["com.microsoft.MatMulNBits"] = ConvertMatMulNBits;
}

}  // namespace opserve::onnx_import
