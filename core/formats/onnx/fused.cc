// The fused ops that ONNX Runtime's optimisers write, apart from attention. They become their
// parts, which our own passes fuse again.

#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {
namespace {

absl::Status ReturnActivated(OnnxNode& node, const Var& x, Floats parameters) {
  const std::string name = node.String("activation", "");
  const size_t needed = name == "LeakyRelu" ? 1 : name == "Clip" || name == "HardSigmoid" ? 2 : 0;
  if (parameters.size() < needed) {
    return InvalidArgument("activation ", Quote(name), " needs ", needed, " parameters, not ",
                           parameters.size());
  }
  const auto apply = [&](std::string_view op, const Attributes& attrs = {}) {
    return node.Return(node.Emit(op, {x}, attrs));
  };
  if (name.empty()) return node.Return(x);
  if (name == "Relu") return apply("relu");
  if (name == "Sigmoid") return apply("sigmoid");
  if (name == "Tanh") return apply("tanh");
  if (name == "HardSwish") return apply("hard_swish");
  if (name == "LeakyRelu") return apply("leaky_relu", {{"alpha", parameters[0]}});
  if (name == "Clip") return apply("clip", {{"min", parameters[0]}, {"max", parameters[1]}});
  if (name != "HardSigmoid") return Unimplemented("activation ", Quote(name));
  return apply("hard_sigmoid", {{"slope", parameters[0]}, {"offset", parameters[1]}});
}

absl::Status ConvertFusedConv(OnnxNode& node) {
  Attributes attrs = WindowAttrs(node);
  attrs.Set("groups", node.Int("group", 1));
  const Var y = node.Emit("conv_nd", {node.Input(0), node.Input(1), node.OptionalInput(2)}, attrs);
  return ReturnActivated(node, node.Add(y, node.OptionalInput(3)),
                         node.FloatList("activation_params", {}));
}

absl::Status ConvertFusedGemm(OnnxNode& node) {
  const Var y = node.Emit("addmm", {node.Input(0), node.Input(1), node.OptionalInput(2)},
                          {{"Alpha", node.Float("alpha", 1)},
                           {"Beta", node.Float("beta", 1)},
                           {"trans_x", node.Bool("transA", false)},
                           {"trans_y", node.Bool("transB", false)}});
  Floats parameters;
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (node.HasAttr(name)) parameters.push_back(node.Float(name));
  }
  return ReturnActivated(node, y, parameters);
}

absl::Status ConvertFusedMatMul(OnnxNode& node) {
  const auto factor = [&](size_t input, const char* flag) {
    if (!node.Bool(flag, false)) return node.Input(input);
    return node.Emit("move_axis", {node.Input(input)}, {{"from", int64_t{0}}, {"to", -2}});
  };
  const Var y =
      node.Emit("matmul_v2", {factor(0, "transBatchA"), factor(1, "transBatchB")},
                {{"trans_x", node.Bool("transA", false)}, {"trans_y", node.Bool("transB", false)}});
  const double alpha = node.Float("alpha", 1);
  return node.Return(alpha == 1 ? y : node.Emit("scale", {y}, {{"scale", alpha}}));
}

absl::Status ConvertBiasedGelu(OnnxNode& node) {
  return node.Return(node.Emit("gelu", {node.Add(node.Input(0), node.OptionalInput(1))},
                               {{"approximate", node.type().ends_with("FastGelu")}}));
}

absl::Status ConvertQuickGelu(OnnxNode& node) {
  const Var x = node.Input(0);
  const double alpha = node.Float("alpha", 1.702F);
  const Var scaled = alpha == 1 ? x : node.Emit("scale", {x}, {{"scale", alpha}});
  return node.Return(node.Mul(x, node.Emit("sigmoid", {scaled})));
}

Var LayerNorm(OnnxNode& node, const Var& x, const Var& scale, const Var& bias) {
  return node.EmitNamed("layer_normalization", {{"X", {x}}, {"Scale", {scale}}, {"Bias", {bias}}},
                        {"Y"}, {{"epsilon", node.Float("epsilon", 1e-12F)}})[0];
}

// As its parts, so that it also runs on a device that has no rms_norm.
Var RmsNorm(OnnxNode& node, const Var& x, const Var& scale, double default_epsilon) {
  const Var wide = node.Cast(x, DType::kFloat32);
  const Var mean =
      node.Emit("reduce_mean", {node.Mul(wide, wide)}, {{"dim", Ints{-1}}, {"keep_dim", true}});
  const Var root =
      node.Emit("sqrt", {node.Add(mean, node.Scalar(node.Float("epsilon", default_epsilon)))});
  return node.Mul(node.CastLike(node.Emit("elementwise_div", {wide, root}), scale), scale);
}

absl::Status ConvertSimplifiedLayerNorm(OnnxNode& node) {
  const int64_t rank = std::ssize(node.KnownShape(node.Input(0)).value_or(Shape()));
  const int64_t axis = node.Int("axis", -1);
  if (axis != -1 && axis != rank - 1) return Unimplemented("axis ", axis);
  if (node.Int("stash_type", 1) != 1) return Unimplemented("attribute 'stash_type'");
  return node.Return(RmsNorm(node, node.Input(0), node.Input(1), 1e-5F));
}

absl::Status ConvertSkipLayerNorm(OnnxNode& node) {
  const bool simplified = node.type().ends_with("SimplifiedLayerNormalization");
  const Var sum =
      node.Add(node.Add(node.Input(0), node.OptionalInput(simplified ? 3 : 4)), node.Input(1));
  node.SetOutput(3, sum);
  return node.Return(simplified ? RmsNorm(node, sum, node.Input(2), 1e-12F)
                                : LayerNorm(node, sum, node.Input(2), node.OptionalInput(3)));
}

absl::Status ConvertEmbedLayerNorm(OnnxNode& node) {
  node.Ignore({"mask_index_type"});
  const Var ids = node.Input(0);
  const Var length = node.Emit("take", {node.ShapeOf(ids), node.Int64Scalar(1)});
  const Var positions =
      node.HasInput(8) ? node.Input(8)
                       : node.Emit("range", {node.Int64Scalar(0), length, node.Int64Scalar(1)});
  Var sum = node.Add(node.Emit("take", {node.Input(2), ids}),
                     node.Emit("take", {node.Input(3), positions}));
  if (node.HasInput(1)) sum = node.Add(sum, node.Emit("take", {node.Input(4), node.Input(1)}));
  const Var mask = node.HasInput(7) ? node.Input(7) : node.Emit("fill_any_like", {ids});
  const Var counted =
      node.Cast(node.Emit("equal", {mask, node.ScalarLike(1, mask)}), DType::kInt32);
  const Var lengths =
      node.Cast(node.Emit("reduce_sum", {counted}, {{"dim", Ints{1}}}), DType::kInt32);
  return node.ReturnAll({LayerNorm(node, sum, node.Input(5), node.Input(6)), lengths, sum});
}

}  // namespace

void RegisterFusedConverters(ConverterTable& table) {
  table.insert({
      {"SimplifiedLayerNormalization", ConvertSimplifiedLayerNorm},
      {"com.microsoft.BiasGelu", ConvertBiasedGelu},
      {"com.microsoft.EmbedLayerNormalization", ConvertEmbedLayerNorm},
      {"com.microsoft.FastGelu", ConvertBiasedGelu},
      {"com.microsoft.FusedConv", ConvertFusedConv},
      {"com.microsoft.FusedGemm", ConvertFusedGemm},
      {"com.microsoft.FusedMatMul", ConvertFusedMatMul},
      {"com.microsoft.QuickGelu", ConvertQuickGelu},
      {"com.microsoft.SkipLayerNormalization", ConvertSkipLayerNorm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", ConvertSkipLayerNorm},
  });
}

}  // namespace opserve::onnx_import
