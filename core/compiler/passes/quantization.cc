// Rules that keep quantised tensors in 8 bits. Every kind of file arrives as an integer product, a
// cast, a scale, perhaps a bias, and perhaps a quantisation, which are joined one by one.

#include "core/ops/quantization.h"

#include <algorithm>
#include <cmath>

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/rewrite_rules.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

// A quantized_matmul or quantized_conv2d, whose result may have been reshaped.
struct Sums {
  // Returns the operand as a list, if it has one value or one for each channel.
  ValueId ByChannel(Rewriter& graph, ValueId operand) const {
    const Dims own = graph.ShapeOf(operand);
    const Dims& inner = node->problem.output().shape;
    const Dim count = Product(own);
    if (AlwaysEqual(count, 1)) return graph.Reshape(operand, {1});
    const bool fits = IsOp(*node, "quantized_matmul")
                          ? AlwaysEqual(own.back(), count) && AlwaysEqual(count, inner.back())
                          : own.size() > 1 && AlwaysEqual(own[1], count) &&
                                AlwaysEqual(count, inner[1]) && AlwaysEqual(shape[0], inner[0]);
    return fits ? graph.Reshape(operand, {count}) : kNoValue;
  }

  Values Emit(Rewriter& graph) const {
    Values inputs(node->inputs.begin(), node->inputs.begin() + 4);
    inputs.insert(inputs.end(), {bias, scale, zero});
    return {graph.Reshape(graph.Emit(node->problem.schema->name(), inputs, attrs), shape)};
  }

  const TypedNode* node;
  Dims shape;
  Attributes attrs;
  ValueId bias;
  ValueId scale;
  ValueId zero = kNoValue;
};

std::optional<Sums> SumsOf(const Rewriter& graph, ValueId id) {
  const TypedNode* const node = graph.SoleProducer(PeelReshapes(graph, id));
  if (node == nullptr || node->problem.Find("YZeroPoint") < 0 ||
      node->problem.Find("OutZeroPoint") >= 0) {
    return {};
  }
  const auto input = [&](std::string_view slot) {
    const int at = node->problem.Find(slot);
    return at < 0 ? kNoValue : node->inputs[at];
  };
  return Sums{node, graph.ShapeOf(id), node->problem.attrs, input("SumBias"), input("Scale")};
}

// Quantisers store a bias as whole steps of the sums. Returns those, or kNoValue for another bias.
ValueId BiasInSteps(Rewriter& graph, ValueId bias, ValueId scale) {
  if (!graph.ConstantOf(bias) || !graph.ConstantOf(scale)) return kNoValue;
  const ValueId steps = graph.Emit("elementwise_div", {bias, scale});
  if (steps == kNoValue) return kNoValue;
  const Tensor values = graph.ConstantOf(steps);
  for (const float value : std::span(values.as<float>(), values.type().elements())) {
    if (!(std::abs(value) < 0x1p30F) || !IsNear(value, std::round(value), DType::kFloat32)) {
      return kNoValue;
    }
  }
  return graph.Emit("cast", {graph.Emit("round", {steps})},
                    {{"out_dtype", PaddleNumber(DType::kInt32)}});
}

// The constant scale and zero point of a quantize_affine or dequantize_affine of bytes.
struct Affine {
  bool operator==(const Affine&) const = default;

  DType dtype;
  float scale;
  int64_t zero;
};

std::optional<Affine> AffineOf(const TypedNode* node, std::string_view op) {
  if (node == nullptr || !IsOp(*node, op)) return {};
  const Tensor& scale = node->problem.inputs[1].constant;
  const Tensor& zero = node->problem.inputs[2].constant;
  if (!scale || !zero || scale.type().rank() > 0 || !IsByte(zero.type().dtype)) return {};
  const float step = *scale.as<float>();
  if (!std::isnormal(step * 255) || !std::isnormal(step) || step < 0) return {};
  return Affine{zero.type().dtype, step, zero.IntAt(0)};
}

// Looks back through a ReLU or a clip, and sets the range that it leaves of the quantised values.
ValueId PeelClip(const Rewriter& graph, ValueId id, const Affine& out, Attributes& attrs) {
  const TypedNode* const node = graph.SoleProducer(id);
  Pointwise clip{Kind::kClip, 0, HUGE_VAL};
  if (IsStep(node, Kind::kClip)) {
    clip = node->problem.epilogue[0];
  } else if (!IsStep(node, Kind::kRelu)) {
    return id;
  }
  if (!(clip.alpha <= clip.beta)) return id;
  for (const auto& [name, limit] : {std::pair("low", clip.alpha), std::pair("high", clip.beta)}) {
    const float steps = std::nearbyint(static_cast<float>(limit) / out.scale);
    attrs.Set(name, static_cast<int64_t>(std::clamp(steps, -512.0F, 512.0F)) + out.zero);
  }
  return node->inputs[0];
}

bool KeepsValues(const TypedNode& node) {
  return IsOp(node, "reshape2") || IsOp(node, "transpose2") ||
         (IsOp(node, "pool2d") && node.problem.attrs.String("pooling_type") == "max");
}

}  // namespace

Values FuseScaledSums(Rewriter& graph, const TypedNode& node) {
  if (node.problem.output().dtype != DType::kFloat32) return {};
  if (IsOp(node, "cast")) {
    std::optional<Sums> sums = SumsOf(graph, node.inputs[0]);
    if (!sums || sums->scale != kNoValue) return {};
    sums->scale = graph.Fill({DType::kFloat32, {1}}, 1);
    return sums->Emit(graph);
  }
  const bool scales = IsStep(&node, Kind::kMul);
  for (size_t side = 0; side < 2 && (scales || IsStep(&node, Kind::kAdd)); ++side) {
    std::optional<Sums> sums = SumsOf(graph, node.inputs[side]);
    if (!sums || sums->shape != node.problem.output().shape) continue;
    if (scales ? graph.ScalarOf(sums->scale) != 1 : sums->bias != kNoValue) continue;
    ValueId operand = sums->ByChannel(graph, node.inputs[1 - side]);
    if (operand != kNoValue && !scales) operand = BiasInSteps(graph, operand, sums->scale);
    if (operand == kNoValue) continue;
    (scales ? sums->scale : sums->bias) = operand;
    return sums->Emit(graph);
  }
  return {};
}

Values FuseRequantization(Rewriter& graph, const TypedNode& node) {
  const std::optional<Affine> out = AffineOf(&node, "quantize_affine");
  if (!out) return {};
  Attributes range;
  std::optional<Sums> sums = SumsOf(graph, PeelClip(graph, node.inputs[0], *out, range));
  if (!sums) return {};
  for (const char* name : {"low", "high"}) {
    if (const Attribute* const limit = range.Find(name)) sums->attrs.Set(name, *limit);
  }
  sums->scale = graph.Emit("elementwise_div", {sums->scale, node.inputs[1]});
  sums->zero = node.inputs[2];
  return sums->Emit(graph);
}

Values FuseQuantizedAdd(Rewriter& graph, const TypedNode& node) {
  const std::optional<Affine> out = AffineOf(&node, "quantize_affine");
  if (!out) return {};
  Attributes attrs;
  const TypedNode* const add = graph.SoleProducer(PeelClip(graph, node.inputs[0], *out, attrs));
  if (!IsStep(add, Kind::kAdd)) return {};
  Values terms;
  float offset = 0;
  for (const char* name : {"x_factor", "y_factor"}) {
    const TypedNode* const term = graph.Producer(add->inputs[terms.size()]);
    const std::optional<Affine> in = AffineOf(term, "dequantize_affine");
    if (!in || in->dtype != out->dtype) return {};
    terms.push_back(term->inputs[0]);
    const float factor = in->scale / out->scale;
    attrs.Set(name, double{factor});
    offset += factor * static_cast<float>(in->zero);
  }
  attrs.Set("offset", double{static_cast<float>(out->zero) - offset});
  return {graph.Emit("quantized_add", terms, attrs)};
}

Values CancelRequantization(Rewriter& graph, const TypedNode& node) {
  constexpr size_t kMaxMoves = 4;
  const std::optional<Affine> out = AffineOf(&node, "quantize_affine");
  if (!out) return {};
  std::vector<const TypedNode*> moves;
  const TypedNode* source = graph.Producer(node.inputs[0]);
  for (; source != nullptr && KeepsValues(*source) && moves.size() < kMaxMoves;
       source = graph.Producer(source->inputs[0])) {
    moves.insert(moves.begin(), source);
  }
  if (AffineOf(source, "dequantize_affine") != out) return {};
  ValueId id = source->inputs[0];
  for (const TypedNode* const move : moves) {
    id = IsOp(*move, "reshape2")
             ? graph.Reshape(id, move->problem.output().shape)
             : graph.Emit(move->problem.schema->name(), {id}, move->problem.attrs);
  }
  return {id};
}

}  // namespace opserve
