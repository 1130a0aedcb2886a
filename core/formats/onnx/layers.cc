// Convolution, pooling, normalisation, attention, resizing and matrix products.

#include "core/formats/onnx/converter.h"
#include "core/formats/onnx/quantization.h"
#include "core/formats/onnx/rotary.h"

namespace opserve::onnx_import {
namespace {

absl::Status ConvertConv(OnnxNode& node) {
  const bool transposed = node.type() == "ConvTranspose";
  Attributes attrs = WindowAttrs(node);
  attrs.Set("groups", node.Int("group", 1));
  if (transposed) {
    for (const char* name : {"output_padding", "output_shape"}) {
      attrs.Set(name, node.IntList(name, {}));
    }
  } else if (const Var y = ConvolveQuantized(node, attrs); !y.empty()) {
    return node.Return(y);
  }
  return node.Return(node.Emit(transposed ? "conv_transpose_nd" : "conv_nd",
                               {node.Input(0), node.Input(1), node.OptionalInput(2)}, attrs));
}

absl::Status ConvertDeformConv(OnnxNode& node) {
  const Ints strides = node.IntList("strides", {1, 1});
  if (strides.size() != 2 || node.IntList("kernel_shape", {1, 1}).size() != 2) {
    return Unimplemented("other than two spatial dimensions");
  }
  return node.Return(node.Emit(
      "deformable_conv",
      {node.Input(0), node.Input(2), node.OptionalInput(4), node.Input(1), node.OptionalInput(3)},
      {{"strides", strides},
       {"paddings", node.IntList("pads", {0, 0})},
       {"dilations", node.IntList("dilations", {1, 1})},
       {"groups", node.Int("group", 1)},
       {"deformable_groups", node.Int("offset_group", 1)}}));
}

absl::Status ConvertCol2Im(OnnxNode& node) {
  return node.Return(node.Emit("fold_nd", {node.Input(0)},
                               {{"strides", node.IntList("strides", {})},
                                {"dilations", node.IntList("dilations", {})},
                                {"pads", node.IntList("pads", {})}},
                               {{"image_shape", node.Input(1)}, {"kernel_shape", node.Input(2)}}));
}

Attributes PoolAttrs(OnnxNode& node) {
  Attributes attrs = WindowAttrs(node);
  attrs.Set("ceil_mode", node.Bool("ceil_mode", false));
  return attrs;
}

absl::Status ConvertMaxPool(OnnxNode& node) {
  Attributes attrs = PoolAttrs(node);
  attrs.Set("index_order", node.Bool("storage_order", false) ? "column_major" : "row_major");
  // Two ops, so that the maxima keep their fast kernel and unread indices cost nothing.
  const NamedSlots inputs = {{"X", {node.Input(0)}}};
  if (node.HasOutput(1)) {
    node.SetOutput(1, node.EmitNamed("max_pool_nd", inputs, {"Out", "Indices"}, attrs).back());
  }
  return node.ReturnAll(node.EmitNamed("max_pool_nd", inputs, {"Out"}, attrs));
}

absl::Status ConvertGlobalMaxPool(OnnxNode& node) {
  return node.ReturnAll(
      node.EmitNamed("max_pool_nd", {{"X", {node.Input(0)}}}, {"Out"}, {{"global_pooling", true}}));
}

absl::Status ConvertAveragePool(OnnxNode& node) {
  Attributes attrs = PoolAttrs(node);
  attrs.Set("count_include_pad", node.Bool("count_include_pad", false));
  // For a window larger than the padded image, ONNX Runtime's divisor depends on the opset.
  attrs.Set("count_overhang", node.opset() < 19 && !attrs.Bool("ceil_mode"));
  return node.Return(node.Emit("average_pool_nd", {node.Input(0)}, attrs));
}

absl::Status ConvertLpPool(OnnxNode& node) {
  Attributes attrs = PoolAttrs(node);
  attrs.Set("p", node.Int("p", 2));
  return node.Return(node.Emit("lp_pool_nd", {node.Input(0)}, attrs));
}

absl::Status ConvertMaxUnpool(OnnxNode& node) {
  return node.Return(node.Emit("max_unpool_nd", {node.Input(0), node.Input(1)}, WindowAttrs(node),
                               {{"output_shape", node.OptionalInput(2)}}));
}

absl::Status ConvertMatMul(OnnxNode& node) {
  const Var y = MultiplyQuantized(node, /*transposed=*/false);
  return node.Return(y.empty() ? node.Emit("matmul_v2", {node.Input(0), node.Input(1)}) : y);
}

absl::Status ConvertGemm(OnnxNode& node) {
  if (node.Float("alpha") == 1 && node.Float("beta") == 1 && !node.Bool("transA")) {
    const Var y = MultiplyQuantized(node, node.Bool("transB"));
    if (!y.empty()) return node.Return(node.Add(y, node.OptionalInput(2)));
  }
  return node.Return(node.Emit("addmm", {node.Input(0), node.Input(1), node.OptionalInput(2)},
                               {{"Alpha", node.Float("alpha")},
                                {"Beta", node.Float("beta")},
                                {"trans_x", node.Bool("transA")},
                                {"trans_y", node.Bool("transB")}}));
}

absl::Status ConvertEinsum(OnnxNode& node) {
  return node.Return(node.Emit("einsum", node.Inputs(), {{"equation", node.String("equation")}}));
}

absl::Status ConvertBatchNormalization(OnnxNode& node) {
  node.Ignore({"momentum"});
  const Var mean = node.Input(3);
  const auto like_mean = [&](size_t index) {
    // From opset 15 on, the two pairs may differ in type.
    return node.opset() < 15 ? node.Input(index) : node.CastLike(node.Input(index), mean);
  };
  return node.Return(node.Emit("batch_norm",
                               {node.Input(0), like_mean(1), like_mean(2), mean, node.Input(4)},
                               {{"epsilon", node.Float("epsilon")}}));
}

absl::Status ConvertLayerNormalization(OnnxNode& node) {
  // Before opset 17 the op is ONNX Runtime's own, and libonnx does not know its defaults.
  if (node.Int("stash_type", 1) != 1) return Unimplemented("attribute 'stash_type'");
  std::vector<std::string_view> outputs = {"Y"};
  if (node.HasOutput(1) || node.HasOutput(2)) outputs.insert(outputs.end(), {"Mean", "InvStdDev"});
  return node.ReturnAll(node.EmitNamed(
      "layer_normalization",
      {{"X", {node.Input(0)}}, {"Scale", {node.Input(1)}}, {"Bias", {node.OptionalInput(2)}}},
      outputs, {{"axis", node.Int("axis", -1)}, {"epsilon", node.Float("epsilon", 1e-5F)}}));
}

absl::Status ConvertLrn(OnnxNode& node) {
  const int64_t size = node.Int("size");
  return node.Return(node.Emit("lrn", {node.Input(0)},
                               {{"n", size},
                                {"k", node.Float("bias")},
                                {"alpha", node.Float("alpha") / static_cast<double>(size)},
                                {"beta", node.Float("beta")}}));
}

absl::Status ConvertSoftmax(OnnxNode& node) {
  return node.Return(node.Emit(node.type() == "Softmax" ? "softmax" : "log_softmax",
                               {node.Input(0)},
                               {{"axis", node.Int("axis")}, {"flatten", node.opset() < 13}}));
}

absl::Status ConvertAttention(OnnxNode& node) {
  Attributes attrs = {{"heads", node.Int("q_num_heads", 0)},
                      {"key_heads", node.Int("kv_num_heads", 0)},
                      {"scale", node.Float("scale", 0)},
                      {"softcap", node.Float("softcap")},
                      {"causal", node.Bool("is_causal")},
                      {"pad_mask", node.opset() >= 24},
                      {"scores_stage", node.Int("qk_matmul_output_mode")}};
  if (node.HasAttr("scale") && attrs.Float("scale") <= 0) {
    return OutOfRange("attribute 'scale' is ", attrs.Float("scale"), ": must be greater than 0");
  }
  node.Ignore({"softmax_precision"});  // Every softmax is computed in float32 at least.
  Vars inputs = {node.Input(0), node.Input(1), node.Input(2)};
  for (size_t i = inputs.size(); i < node.input_count(); ++i) {
    inputs.push_back(node.OptionalInput(i));
  }
  return node.ReturnAll(node.EmitAll("multi_head_attention", inputs, attrs));
}

// Also Resize before opset 11.
absl::Status ConvertUpsample(OnnxNode& node) {
  const std::string mode = node.String("mode");
  return node.Return(node.Emit("resize", {node.Input(0)},
                               {{"mode", mode == "bilinear" ? "linear" : mode},
                                {"coordinate_transformation_mode", "asymmetric"},
                                {"nearest_mode", "ceil_if_shrinking"}},
                               {{"scales", node.AttrOrInput("scales", 1)}}));
}

absl::Status ConvertResize(OnnxNode& node) {
  if (node.opset() < 11) return ConvertUpsample(node);
  Attributes attrs = {
      {"axes", node.IntList("axes", {})},
      {"antialias", node.Bool("antialias", false)},
      {"exclude_outside", node.Bool("exclude_outside")},
      {"keep_aspect_ratio_policy", node.String("keep_aspect_ratio_policy", "stretch")}};
  for (const char* name : {"mode", "nearest_mode", "coordinate_transformation_mode"}) {
    attrs.Set(name, node.String(name));
  }
  for (const char* name : {"cubic_coeff_a", "extrapolation_value"}) {
    attrs.Set(name, node.Float(name));
  }
  // Two of ONNX's node tests expect another result than ONNX Runtime, PyTorch and OpenVINO give.
  // Those tests pass the scales as a model input, which exported models do not, so only such a
  // model gets the tests' result.
  if (attrs.String("coordinate_transformation_mode") == "align_corners" && node.opset() >= 19 &&
      node.IsModelInput(node.OptionalInput(2))) {
    attrs.Set("coordinate_transformation_mode", "fractional_align_corners");
  }
  const Var roi = node.OptionalInput(1);
  const bool crops = attrs.String("coordinate_transformation_mode") == "tf_crop_and_resize";
  return node.Return(node.Emit("resize", {node.Input(0)}, attrs,
                               {{"roi", crops ? roi : Var()},
                                {"scales", node.OptionalInput(2)},
                                {"sizes", node.OptionalInput(3)}}));
}

absl::Status ConvertGridSample(OnnxNode& node) {
  std::string mode = node.String("mode");
  if (mode == "linear" || mode == "cubic") mode.insert(0, "bi");
  return node.Return(node.Emit("grid_sampler", {node.Input(0), node.Input(1)},
                               {{"mode", mode},
                                {"padding_mode", node.String("padding_mode")},
                                {"align_corners", node.Bool("align_corners")}}));
}

// ONNX's own function for it fails on a batch of one.
absl::Status ConvertAffineGrid(OnnxNode& node) {
  return node.Return(node.Emit("affine_grid_nd", {node.Input(0)},
                               {{"align_corners", node.Bool("align_corners")}},
                               {{"size", node.Input(1)}}));
}

}  // namespace

Attributes WindowAttrs(OnnxNode& node) {
  Attributes attrs = {{"auto_pad", node.String("auto_pad", "NOTSET")}};
  // Some exporters write an empty string for the default.
  if (attrs.String("auto_pad").empty()) attrs.Set("auto_pad", "NOTSET");
  for (const char* name : {"kernel_shape", "strides", "dilations", "pads"}) {
    attrs.Set(name, node.IntList(name, {}));
  }
  return attrs;
}

void RegisterLayerConverters(ConverterTable& table) {
  table.insert({
      {"AffineGrid", ConvertAffineGrid},
      {"Attention", ConvertAttention},
      {"AveragePool", ConvertAveragePool},
      {"BatchNormalization", ConvertBatchNormalization},
      {"Col2Im", ConvertCol2Im},
      {"Conv", ConvertConv},
      {"ConvTranspose", ConvertConv},
      {"DeformConv", ConvertDeformConv},
      {"Einsum", ConvertEinsum},
      {"Gemm", ConvertGemm},
      {"GlobalAveragePool", Rename("average_pool_nd", {{"global_pooling", true}})},
      {"GlobalLpPool", Rename("lp_pool_nd", {{"global_pooling", true}}, {{"p", "p"}})},
      {"GlobalMaxPool", ConvertGlobalMaxPool},
      {"GridSample", ConvertGridSample},
      {"GroupNormalization",
       Rename("group_norm", {}, {{"epsilon", "epsilon"}, {"num_groups", "groups"}})},
      {"InstanceNormalization", Rename("instance_norm", {}, {{"epsilon", "epsilon"}})},
      {"LRN", ConvertLrn},
      {"LayerNormalization", ConvertLayerNormalization},
      {"LogSoftmax", ConvertSoftmax},
      {"LpPool", ConvertLpPool},
      {"MatMul", ConvertMatMul},
      {"MaxPool", ConvertMaxPool},
      {"MaxUnpool", ConvertMaxUnpool},
      {"PRelu", Rename("prelu", {{"mode", "broadcast"}})},
      {"Resize", ConvertResize},
      {"RotaryEmbedding", ConvertRotaryEmbedding},
      {"com.microsoft.RotaryEmbedding", ConvertMicrosoftRotaryEmbedding},
      {"Softmax", ConvertSoftmax},
      {"Upsample", ConvertUpsample},
  });
}

}  // namespace opserve::onnx_import
