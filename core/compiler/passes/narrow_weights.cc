#include "core/compiler/passes/narrow_weights.h"

#include <bit>

#include "core/compiler/passes/half_constants.h"

namespace opserve {
namespace {

// Fewer weights than this stay in a core's cache anyway.
constexpr int64_t kMinWeights = 1 << 16;
constexpr int64_t kMaxRows = 16;
// Weights that were trained in float32 fail within the first few.
constexpr int64_t kSampledWeights = 1024;

bool FitBFloat16(std::span<const float> weights) {
  uint32_t bits = 0;
  for (const float weight : weights) bits |= std::bit_cast<uint32_t>(weight);
  return (bits & 0xFFFF) == 0;
}

// Without the F16C instructions each conversion is a library call.
__attribute__((target_clones("arch=x86-64-v3", "default"))) bool FitFloat16(
    std::span<const float> weights) {
  bool fit = true;
  for (const float weight : weights)
    fit &= static_cast<float>(static_cast<_Float16>(weight)) == weight;
  return fit;
}

std::optional<DType> ExactHalfType(std::span<const float> weights) {
  if (FitBFloat16(weights)) return DType::kBFloat16;
  return FitFloat16(weights) ? std::optional(DType::kFloat16) : std::nullopt;
}

std::optional<DType> NarrowTypeOf(const SymbolicProblem& problem) {
  if (problem.schema->name() != "matmul_v2" || problem.dtype() != DType::kFloat32) return {};
  const Tensor& constant = problem.inputs[1].constant;
  if (!constant || constant.type().elements() < kMinWeights) return {};
  const std::span<const float> weights(constant.as<float>(), constant.type().elements());
  // The rows are compared only for weights that may fit, since that records a guard.
  const Dims& result = problem.output().shape;
  if (!ExactHalfType(weights.first(kSampledWeights)) ||
      ProductBefore(result, std::ssize(result) - 1) > kMaxRows) {
    return {};
  }
  return ExactHalfType(weights);
}

}  // namespace

absl::Status NarrowWeights(TypedGraph& graph, const OpRegistry& ops, const ConstantFolder& fold,
                           const std::function<bool(const Problem&)>& has_fast_kernel) {
  ABSL_ASSIGN_OR_RETURN(const OpSchema* const schema, ops.Find("narrow_matmul"));
  for (TypedNode& node : graph.nodes) {
    const std::optional<DType> half = NarrowTypeOf(node.problem);
    if (!half) continue;
    SymbolicProblem narrowed = node.problem;
    narrowed.schema = schema;
    SymbolicOperand& weights = narrowed.inputs[1];
    weights.type.dtype = *half;
    if (!has_fast_kernel(ExampleOf(narrowed))) continue;
    const Tensor wide = weights.constant;
    ABSL_ASSIGN_OR_RETURN(weights.constant, RoundToHalf(wide, *half, kNoLimit, fold));
    node.inputs[1] = graph.AddValue({weights.type, weights.constant});
    node.problem = std::move(narrowed);
  }
  graph.RemoveDeadNodes();
  return absl::OkStatus();
}

}  // namespace opserve
