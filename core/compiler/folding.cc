#include "core/compiler/folding.h"

#include <algorithm>
#include <memory>

namespace opserve {

absl::StatusOr<std::vector<Tensor>> Evaluate(const Problem& problem, const Platform& platform) {
  HostAllocator& allocator = platform.allocator();
  std::vector<Tensor> results;
  std::vector<void*> outputs;
  for (const TensorType& type : problem.outputs) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(), Tensor::Allocate(type.WithLayout(Layout::kPlain),
                                                                   allocator, "a constant"));
    outputs.push_back(results.back().data());
  }
  if (HasNoOutput(problem)) return results;
  std::vector<const void*> inputs;
  for (const Operand& input : problem.inputs) inputs.push_back(input.constant.data());
  ABSL_ASSIGN_OR_RETURN(const Candidate reference, platform.kernels().Reference(problem));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, platform.host().CreateStream());
  WeightPool unused;
  ABSL_ASSIGN_OR_RETURN(
      const std::unique_ptr<Kernel> kernel,
      reference.provider->Prepare(problem, reference.tactic, {platform.host(), *stream, unused}));
  ABSL_ASSIGN_OR_RETURN(const Buffer scratch,
                        allocator.Allocate(kernel->scratch_bytes(), "folding constants"));
  ABSL_RETURN_IF_ERROR(kernel->Run({inputs, outputs, scratch.get(), *stream}));
  return results;
}

absl::StatusOr<std::vector<Tensor>> EvaluateOnce(const Problem& problem, const Platform& platform,
                                                 WeightPool& weights) {
  // A smaller result takes less time to compute than to look up.
  constexpr size_t kMinBytes = 1024;
  if (problem.output().bytes() < kMinBytes) return Evaluate(problem, platform);
  std::vector<Tensor> sources;
  for (const Operand& input : problem.inputs) sources.push_back(input.constant);
  std::vector<TensorType> types;
  for (const TensorType& output : problem.outputs)
    types.push_back(output.WithLayout(Layout::kPlain));
  return weights.Fold(ToString(problem), sources, types,
                      [&] { return Evaluate(problem, platform); });
}

ConstantFolder MakeConstantFolder(WeightPool& weights, HostAllocator& allocator) {
  return [&](std::string_view recipe, const Tensor& source, const TensorType& type,
             absl::FunctionRef<void(const Tensor&)> fill) -> absl::StatusOr<Tensor> {
    const auto compute = [&]() -> absl::StatusOr<std::vector<Tensor>> {
      ABSL_ASSIGN_OR_RETURN(const Tensor result,
                            Tensor::Allocate(type, allocator, "folded weights"));
      fill(result);
      return std::vector{result};
    };
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                          weights.Fold(recipe, {&source, 1}, {&type, 1}, compute));
    return results[0];
  };
}

bool HasNoOutput(const Problem& problem) {
  return std::ranges::all_of(problem.outputs,
                             [](const TensorType& type) { return type.elements() == 0; });
}

}  // namespace opserve
