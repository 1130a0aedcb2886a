// PaddleSlim's exports round their activations and weights, but compute in floats. This rule gives
// their products the integer form that the rules of quantization.cc work on.

#include <algorithm>
#include <cmath>
#include <span>

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/rewrite_rules.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

constexpr float kLargest = 127;
// Shallower products spend more on rounding their operands than the bytes save.
constexpr int64_t kMinDepth = 64;

// A tensor of weights, with the channel of the output to which each belongs.
struct Weights {
  void ForEach(const auto& visit) const {
    for (size_t i = 0; i < values.size();) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t k = 0; k < run; ++k, ++i) visit(i, channel);
      }
    }
  }

  std::span<const float> values;
  int64_t channels;
  int64_t run;  // This many in a row belong to one channel.
};

// Returns each channel's step, or nothing unless all weights are whole steps.
std::optional<std::vector<float>> StepsOf(const Weights& weights) {
  std::vector<float> own(weights.channels, 0);
  weights.ForEach([&](size_t i, int64_t channel) {
    own[channel] = std::max(own[channel], std::abs(weights.values[i]) / kLargest);
  });
  const std::vector<float> shared(own.size(), std::ranges::max(own));
  for (std::vector<float> steps : {own, shared}) {
    std::ranges::replace(steps, 0.0F, shared[0]);
    bool whole = true;
    weights.ForEach([&](size_t i, int64_t channel) {
      const float count = weights.values[i] / steps[channel];
      whole = whole && std::abs(count - std::nearbyint(count)) < 1e-4F;
    });
    if (whole) return steps;
  }
  return {};
}

// The node that makes `id` a whole number in the range of int8, or null.
const TypedNode* RoundingOf(const Rewriter& graph, ValueId id) {
  const TypedNode* const node = graph.Producer(id);
  if (node != nullptr && IsOp(*node, "cast"))
    return node->problem.input().dtype == DType::kInt8 ? node : nullptr;
  if (!IsStep(node, Kind::kRound) && !IsStep(node, Kind::kRoundAway)) return nullptr;
  const TypedNode* const clip = graph.Producer(node->inputs[0]);
  if (!IsStep(clip, Kind::kClip)) return nullptr;
  const Pointwise& range = clip->problem.epilogue[0];
  return range.alpha >= -kLargest - 1 && range.beta <= kLargest ? node : nullptr;
}

ValueId BytesOf(Rewriter& graph, const TypedNode& rounding) {
  Scaled source{rounding.outputs[0]};
  if (IsOp(rounding, "cast")) {
    // With its factor as its scale, the quantisation can join the product before it.
    const TypedNode* const quantize = graph.Producer(rounding.inputs[0], "quantize_affine");
    if (quantize == nullptr || graph.ScalarOf(quantize->inputs[1]) != 1 ||
        !graph.ConstantOf(quantize->inputs[2]) ||
        graph.ConstantOf(quantize->inputs[2]).IntAt(0) != 0) {
      return rounding.inputs[0];
    }
    source = PeelFactors(graph, quantize->inputs[0]);
    if (!std::isnormal(static_cast<float>(1 / source.scale))) return rounding.inputs[0];
  }
  return graph.Emit("quantize_affine",
                    {source.x, graph.Fill({DType::kFloat32, {}}, 1 / source.scale),
                     graph.Fill({DType::kInt8, {}}, 0)});
}

bool HasDenseWeights(const TypedNode& node) {
  const SymbolicProblem& problem = node.problem;
  const auto is_constant = [](const SymbolicOperand& x) { return static_cast<bool>(x.constant); };
  const bool is_dense = IsOp(node, "conv2d")
                            ? problem.attrs.Int("groups") == 1
                            : IsOp(node, "matmul_v2") && problem.input(1).rank() == 2 &&
                                  !problem.attrs.Bool("trans_x") && !problem.attrs.Bool("trans_y");
  return is_dense && problem.dtype() == DType::kFloat32 &&
         std::all_of(problem.inputs.begin() + 1, problem.inputs.end(), is_constant);
}

}  // namespace

Values MultiplyRoundedAsBytes(Rewriter& graph, const TypedNode& node) {
  if (!HasDenseWeights(node)) return {};
  const std::optional<Scaled> x =
      AsScaled(graph, graph.Producer(PeelReshapes(graph, node.inputs[0])));
  if (!x || x->bias != 0) return {};
  const TypedNode* const rounding = RoundingOf(graph, x->x);
  if (rounding == nullptr) return {};

  const bool is_conv = IsOp(node, "conv2d");
  const Tensor& filter = node.problem.inputs[1].constant;
  const int64_t channels = filter.type().shape[is_conv ? 0 : 1];
  const int64_t depth = filter.type().elements() / channels;
  const Weights weights{std::span(filter.as<float>(), filter.type().elements()), channels,
                        is_conv ? depth : 1};
  const std::optional<std::vector<float>> steps =
      depth < kMinDepth ? std::nullopt : StepsOf(weights);
  if (!steps) return {};

  const ValueId scale = graph.Fill({DType::kFloat32, {channels}}, 0);
  const ValueId bias = graph.Fill({DType::kInt32, {channels}}, 0);
  if (scale == kNoValue || bias == kNoValue) return {};
  const int given_bias = node.problem.Find("Bias");
  for (int64_t i = 0; i < channels; ++i) {
    const auto step = static_cast<float>(x->scale * (*steps)[i]);
    // As in every integer runtime, the bias becomes whole steps of the sums.
    const double count =
        given_bias < 0 ? 0
                       : std::nearbyint(node.problem.inputs[given_bias].constant.FloatAt(i) / step);
    if (!std::isnormal(step) || !(std::abs(count) < 0x1p30)) return {};
    graph.ConstantOf(scale).as<float>()[i] = step;
    graph.ConstantOf(bias).as<int32_t>()[i] = static_cast<int32_t>(count);
  }
  const ValueId bytes = graph.Fold("whole steps " + node.problem.schema->name(), filter,
                                   {DType::kInt8, filter.type().shape}, [&](const Tensor& result) {
                                     weights.ForEach([&](size_t i, int64_t channel) {
                                       result.as<int8_t>()[i] = static_cast<int8_t>(
                                           std::nearbyint(weights.values[i] / (*steps)[channel]));
                                     });
                                   });
  Attributes attrs;
  for (const char* name : {"strides", "paddings", "dilations"}) {
    if (is_conv) attrs.SetSizeList(name, node.problem.attrs.SizeList(name));
  }
  const ValueId input = graph.Reshape(BytesOf(graph, *rounding), graph.ShapeOf(node.inputs[0]));
  const ValueId zero = graph.Fill({DType::kInt8, {}}, 0);
  return {graph.Emit(is_conv ? "quantized_conv2d" : "quantized_matmul",
                     {input, bytes, zero, zero, given_bias < 0 ? kNoValue : bias, scale}, attrs)};
}

}  // namespace opserve
