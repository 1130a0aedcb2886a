#include "core/compiler/passes/fold_into_weights.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/compiler/passes/absorb.h"
#include "core/compiler/passes/non_finite.h"
#include "core/ops/conv.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

// x * factor + offset, per channel.
struct Affine {
  Floats factors;
  Floats offsets;
};

bool HasConstantWeights(const SymbolicProblem& problem) {
  const std::string& op = problem.schema->name();
  return (op == "conv2d" || op == "conv2d_transpose") && problem.dtype() == DType::kFloat32 &&
         problem.input(1).elements() > 0 &&
         std::all_of(
             problem.inputs.begin() + 1, problem.inputs.end(),
             [](const SymbolicOperand& input) { return static_cast<bool>(input.constant); });
}

std::optional<Affine> AffineOf(const Pointwise& step, const SymbolicProblem& consumer) {
  const int64_t channels = consumer.output().shape[1].Pin();
  if (step.kind == Kind::kLinear) {
    return Affine{Floats(channels, step.alpha), Floats(channels, step.beta)};
  }
  const Tensor& operand = consumer.inputs[step.operand].constant;
  if ((step.kind != Kind::kAdd && step.kind != Kind::kMul) || !operand ||
      operand.type().elements() != operand.type().shape[1]) {
    return std::nullopt;
  }
  Affine affine{Floats(channels, 1), Floats(channels, 0)};
  Floats& values = step.kind == Kind::kMul ? affine.factors : affine.offsets;
  for (int64_t i = 0; i < channels; ++i) values[i] = operand.FloatAt(i % operand.type().elements());
  return affine;
}

absl::StatusOr<Tensor> ScaleFilter(const SymbolicProblem& problem, const Floats& factors,
                                   const ConstantFolder& fold) {
  const ConvParams conv(ExampleOf(problem));  // Only for the channels, which the filter fixes.
  const Tensor& filter = problem.inputs[1].constant;
  const Shape& shape = filter.type().shape;
  // Each run of this many weights belongs to one output channel.
  const int64_t run = ProductAfter(shape, conv.transposed ? 1 : 0);
  const auto fill = [&](const Tensor& scaled) {
    for (int64_t index = 0; index < Product(shape) / run; ++index) {
      const int64_t group = index / (conv.group_inputs * conv.group_outputs);
      const auto factor = static_cast<float>(
          factors[conv.transposed ? group * conv.group_outputs + index % conv.group_outputs
                                  : index]);
      std::transform(filter.as<float>() + index * run, filter.as<float>() + (index + 1) * run,
                     scaled.as<float>() + index * run,
                     [factor](float weight) { return weight * factor; });
    }
  };
  const std::string_view factor_bytes(reinterpret_cast<const char*>(factors.data()),
                                      factors.size() * sizeof(double));
  return fold(absl::StrCat("scale ", conv.transposed, " ", conv.groups, " ", factor_bytes), filter,
              filter.type(), fill);
}

absl::StatusOr<Tensor> NewBias(const SymbolicProblem& problem, const Affine& affine,
                               HostAllocator& allocator) {
  const int64_t channels = std::ssize(affine.offsets);
  const int old = problem.Find("Bias");
  ABSL_ASSIGN_OR_RETURN(
      Tensor bias, Tensor::Allocate({DType::kFloat32, {channels}}, allocator, "a folded bias"));
  for (int64_t i = 0; i < channels; ++i) {
    const double before = old < 0 ? 0 : problem.inputs[old].constant.FloatAt(i);
    bias.as<float>()[i] = static_cast<float>(before * affine.factors[i] + affine.offsets[i]);
  }
  return bias;
}

// `position` is also the index of the slot, because all slots before it are required.
void SetInput(TypedGraph& graph, TypedNode& node, size_t position, const Tensor& constant) {
  const size_t count = std::max(node.inputs.size(), position + 1);
  node.inputs.resize(count);
  node.problem.inputs.resize(count);
  node.inputs[position] = graph.AddValue({constant.type(), constant});
  node.problem.inputs[position] = {node.problem.schema->inputs()[position].name, constant.type(),
                                   constant};
}

}  // namespace

absl::Status FoldIntoWeights(TypedGraph& graph, const SimplifyContext& context) {
  return AbsorbPointwiseOps(
      graph,
      [&](TypedNode& conv, Pointwise step, const TypedNode& consumer) -> absl::StatusOr<bool> {
        if (!HasConstantWeights(conv.problem)) return false;
        const std::optional<Affine> affine = AffineOf(step, consumer.problem);
        // An infinite factor would turn sums of both signs into NaN.
        if (!affine ||
            !std::ranges::all_of(affine->factors, [](double x) { return std::isfinite(x); })) {
          return false;
        }
        if (std::ranges::any_of(affine->factors, [](double x) { return x != 1; })) {
          ABSL_ASSIGN_OR_RETURN(const Tensor filter,
                                ScaleFilter(conv.problem, affine->factors, context.fold));
          // A weight that overflows to infinity would turn an input of zero into NaN.
          if (HasNonFinite(filter)) return false;
          SetInput(graph, conv, 1, filter);
        }
        ABSL_ASSIGN_OR_RETURN(const Tensor bias, NewBias(conv.problem, *affine, context.allocator));
        SetInput(graph, conv, 2, bias);
        return true;
      });
}

}  // namespace opserve
