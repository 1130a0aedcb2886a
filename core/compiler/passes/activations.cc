// Fuses activations that exporters write as several ops.

#include <array>
#include <cmath>
#include <numbers>

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/rewrite_rules.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> Multiply(const std::optional<Cubic>& a, const std::optional<Cubic>& b) {
  if (!a || !b) return {};
  Cubic product = {};
  for (size_t i = 0; i < product.size(); ++i) {
    for (size_t j = 0; j < product.size(); ++j) {
      const double term = (*a)[i] * (*b)[j];
      if (i + j < product.size()) {
        product[i + j] += term;
      } else if (term != 0) {
        return {};
      }
    }
  }
  return product;
}

// Expresses the value `id` as a polynomial in x. It looks back through at most `depth` levels of
// ops, none of which may have another reader.
std::optional<Cubic> AsCubic(const Rewriter& graph, ValueId id, ValueId x, int depth = 6) {
  if (id == x) return Cubic{0, 1};
  const TypedNode* const node = depth > 0 ? graph.SoleProducer(id) : nullptr;
  if (node == nullptr || !node->problem.pointwise) return {};
  const auto of = [&](ValueId input) { return AsCubic(graph, input, x, depth - 1); };
  if (const std::optional<Scaled> scaled = AsScaled(graph, node)) {
    std::optional<Cubic> cubic = Multiply(of(scaled->x), Cubic{scaled->scale});
    if (cubic) (*cubic)[0] += scaled->bias;
    return cubic;
  }
  const Pointwise& step = node->problem.epilogue[0];
  std::optional<Cubic> left = of(node->inputs[0]);
  if (!left) return {};
  if (step.kind == Kind::kPower && step.alpha == 2) return Multiply(left, left);
  if (step.kind == Kind::kPower && step.alpha == 3) return Multiply(Multiply(left, left), left);
  if (step.kind == Kind::kMul) return Multiply(left, of(node->inputs[1]));
  const std::optional<Cubic> right = step.kind == Kind::kAdd ? of(node->inputs[1]) : std::nullopt;
  if (!right) return {};
  for (size_t i = 0; i < left->size(); ++i) (*left)[i] += (*right)[i];
  return left;
}

ValueId EmitScale(Rewriter& graph, ValueId x, double factor) {
  return IsNear(factor, 1, graph.Type(x).dtype) ? x : graph.Emit("scale", {x}, {{"scale", factor}});
}

bool ClipsFromZero(const Pointwise& step) {
  return step.kind == Kind::kClip && step.alpha == 0 && step.beta > 0 && std::isfinite(step.beta);
}

// Emits factor * x * (gate.scale * function(argument) + gate.bias) as one activation, or returns
// nothing if no activation has that form.
Values EmitGated(Rewriter& graph, ValueId x, double factor, const Scaled& gate,
                 const Pointwise& function, const Cubic& argument) {
  const DType dtype = graph.Type(x).dtype;
  const auto argument_is = [&](const Cubic& expected) {
    return std::ranges::equal(argument, expected,
                              [dtype](double a, double b) { return IsNear(a, b, dtype); });
  };
  factor *= gate.scale;
  if (IsNear(gate.bias, gate.scale, dtype)) {
    constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const bool exact = function.kind == Kind::kErf && argument_is({0, 1 / std::numbers::sqrt2});
    const bool approximate =
        function.kind == Kind::kTanh && argument_is({0, kSlope, 0, kSlope * 0.044715});
    if (!exact && !approximate) return {};
    return {EmitScale(graph, graph.Emit("gelu", {x}, {{"approximate", approximate}}), 2 * factor)};
  }
  const auto [offset, slope, square, cube] = argument;
  if (gate.bias != 0 || square != 0 || cube != 0 || slope == 0) return {};
  // With a steeper slope, slope * x could overflow. That is harmless inside the sigmoid, but swish
  // would also multiply by it.
  if (function.kind == Kind::kSigmoid && offset == 0 && std::abs(slope) <= 1) {
    return {EmitScale(graph, graph.Emit("swish", {EmitScale(graph, x, slope)}), factor / slope)};
  }
  Pointwise step{Kind::kHardSwish, function.alpha * slope, function.alpha * offset + function.beta};
  if (ClipsFromZero(function)) {
    step = {Kind::kHardSwish, slope / function.beta, offset / function.beta};
    factor *= function.beta;
  } else if (function.kind != Kind::kHardSigmoid) {
    return {};
  }
  return {EmitScale(graph, graph.EmitStep("hard_swish", x, step), factor)};
}

Values FuseMultiplication(Rewriter& graph, const Scaled& multiple, ValueId other) {
  const Scaled gate = PeelScaled(graph, other);
  const TypedNode* const function = graph.SoleProducer(gate.x);
  if (function == nullptr || !function->problem.pointwise || function->inputs.size() != 1)
    return {};
  const ValueId x = multiple.x;
  const TypedNode* const inner = graph.SoleProducer(function->inputs[0]);
  if (IsStep(function, Kind::kTanh) && IsStep(inner, Kind::kSoftplus) && inner->inputs[0] == x &&
      gate.bias == 0) {
    return {EmitScale(graph, graph.Emit("mish", {x}), multiple.scale * gate.scale)};
  }
  const std::optional<Cubic> argument = AsCubic(graph, function->inputs[0], x);
  if (!argument) return {};
  return EmitGated(graph, x, multiple.scale, gate, function->problem.epilogue[0], *argument);
}

}  // namespace

Values FuseGatedActivation(Rewriter& graph, const TypedNode& node) {
  if (!IsStep(&node, Kind::kMul) || !IsFloat(node.problem.dtype())) return {};
  for (size_t side = 0; side < 2; ++side) {
    Values result =
        FuseMultiplication(graph, PeelFactors(graph, node.inputs[side]), node.inputs[1 - side]);
    if (!result.empty()) return result;
  }
  return {};
}

Values FuseHardSigmoid(Rewriter& graph, const TypedNode& node) {
  const std::optional<Scaled> outer = AsScaled(graph, &node);
  if (!outer || outer->bias != 0) return {};
  const TypedNode* const clip = graph.SoleProducer(outer->x);
  if (!IsStep(clip, Kind::kClip) || !ClipsFromZero(clip->problem.epilogue[0])) return {};
  const double limit = clip->problem.epilogue[0].beta;
  if (!IsNear(outer->scale * limit, 1, node.problem.dtype())) return {};
  const Scaled inner = PeelScaled(graph, clip->inputs[0]);
  return {graph.Emit("hard_sigmoid", {inner.x},
                     {{"slope", inner.scale / limit}, {"offset", inner.bias / limit}})};
}

// Removes two factors that cancel, but only after a fused activation, which leaves such factors
// behind. Elsewhere the model may rely on their rounding or overflow.
Values CancelScales(Rewriter& graph, const TypedNode& node) {
  const std::optional<Scaled> outer = AsScaled(graph, &node);
  if (!outer || outer->bias != 0) return {};
  const Scaled inner = PeelFactors(graph, outer->x);
  const TypedNode* const source = graph.Producer(inner.x);
  const bool fused = IsStep(source, Kind::kGelu) || IsStep(source, Kind::kGeluTanh) ||
                     IsStep(source, Kind::kHardSwish);
  if (!fused || !IsNear(outer->scale * inner.scale, 1, node.problem.dtype())) return {};
  return {inner.x};
}

}  // namespace opserve
