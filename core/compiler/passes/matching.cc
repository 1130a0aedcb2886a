#include "core/compiler/passes/matching.h"

#include <cmath>

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

// Keeps the work per node constant.
constexpr int kMaxPeeled = 4;

std::optional<Scaled> WithScalar(Kind kind, ValueId x, double scalar, bool on_left) {
  if (kind == Kind::kAdd) return Scaled{x, 1, scalar};
  if (kind == Kind::kMul) return Scaled{x, scalar, 0};
  if (kind == Kind::kSub) return on_left ? Scaled{x, -1, scalar} : Scaled{x, 1, -scalar};
  if (kind == Kind::kDiv && !on_left) return Scaled{x, 1 / scalar, 0};
  return std::nullopt;
}

Scaled Peel(const Rewriter& graph, ValueId id, bool with_bias) {
  Scaled whole{id};
  for (int i = 0; i < kMaxPeeled; ++i) {
    const std::optional<Scaled> step = AsScaled(graph, graph.SoleProducer(whole.x));
    if (!step || (!with_bias && step->bias != 0)) break;
    whole = {step->x, whole.scale * step->scale, whole.scale * step->bias + whole.bias};
  }
  return whole;
}

}  // namespace

bool IsStep(const TypedNode* node, Kind kind) {
  return node != nullptr && node->problem.pointwise && node->problem.epilogue[0].kind == kind;
}

bool TakesEpilogue(const TypedNode* node) {
  return node != nullptr && (node->problem.pointwise ||
                             (node->problem.schema->tunable() &&
                              node->problem.schema->products_per_output() != nullptr &&
                              !IsOp(*node, "conv_block") && IsFloat(node->problem.output().dtype)));
}

std::optional<Scaled> AsScaled(const Rewriter& graph, const TypedNode* node) {
  if (node == nullptr || !node->problem.pointwise || !IsFloat(node->problem.dtype())) return {};
  const Pointwise& step = node->problem.epilogue[0];
  std::optional<Scaled> scaled;
  if (step.kind == Kind::kLinear) scaled = {node->inputs[0], step.alpha, step.beta};
  for (size_t side = 0; step.binary() && side < 2; ++side) {
    if (const std::optional<double> scalar = graph.ScalarOf(node->inputs[side])) {
      scaled = WithScalar(step.kind, node->inputs[1 - side], *scalar, side == 0);
    }
  }
  return scaled && std::isfinite(scaled->scale + scaled->bias) ? scaled : std::nullopt;
}

Scaled PeelScaled(const Rewriter& graph, ValueId id) { return Peel(graph, id, true); }
Scaled PeelFactors(const Rewriter& graph, ValueId id) { return Peel(graph, id, false); }

ValueId PeelReshapes(const Rewriter& graph, ValueId id) {
  for (int i = 0; i < kMaxPeeled && graph.SoleProducer(id, "reshape2") != nullptr; ++i) {
    id = graph.Producer(id)->inputs[0];
  }
  return id;
}

bool IsNear(double value, double expected, DType dtype) {
  const double tolerance = SizeOf(dtype) == 2 ? 2e-3 : dtype == DType::kFloat32 ? 1e-6 : 1e-14;
  return std::abs(value - expected) <= tolerance * std::abs(expected);
}

}  // namespace opserve
