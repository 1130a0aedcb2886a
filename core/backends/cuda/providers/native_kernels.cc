#include "core/backends/cuda/providers/native_kernels.h"

#include <array>
#include <utility>

#include "absl/base/no_destructor.h"

namespace opserve::cuda {
namespace {

Problem StepsProblem(const Problem& whole, std::span<const Pointwise> steps,
                     const TensorType& result) {
  static const absl::NoDestructor<OpSchema> schema("epilogue");
  Problem problem{
      .schema = schema.get(), .inputs = {{"X", result}}, .outputs = {result}, .pointwise = true};
  for (Pointwise step : steps) {
    if (step.binary()) {
      const TensorType type{whole.input(step.operand).dtype, OperandShape(whole, step),
                            result.layout};
      step.operand = static_cast<int>(problem.inputs.size());
      problem.inputs.push_back({kEpilogueSlot, type});
    }
    problem.epilogue.push_back(step);
  }
  return problem;
}

Problem SoftmaxProblem(const TensorType& type) {
  static const absl::NoDestructor<OpSchema> schema("softmax");
  return {.schema = schema.get(),
          .attrs = {{"axis", type.rank() - 1}, {"flatten", false}},
          .inputs = {{"X", type}},
          .outputs = {type}};
}

bool KeepsLayouts(const Tactic& tactic, const Problem& problem) {
  const auto keeps = [](Layout layout, const TensorType& type) {
    return SameOrder(layout, type.layout, type.shape);
  };
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    if (!keeps(tactic.inputs[i], problem.input(i))) return false;
  }
  return keeps(tactic.outputs[0], problem.output());
}

}  // namespace

Epilogue StepsOf(const Problem& problem) {
  Epilogue steps;
  if (const int bias = problem.Find("Bias"); bias >= 0) {
    steps.push_back({.kind = Pointwise::Kind::kAdd, .operand = bias});
  }
  steps.insert(steps.end(), problem.epilogue.begin(), problem.epilogue.end());
  return steps;
}

std::string NamesOf(std::span<const Pointwise> steps) {
  std::string names;
  for (const Pointwise& step : steps) {
    const std::string text = ToString(step);
    absl::StrAppend(&names, "+", text.substr(0, text.find('(')));
  }
  return names;
}

Shape OperandShape(const Problem& problem, const Pointwise& step) {
  const Operand& operand = problem.inputs[step.operand];
  return operand.slot == "Bias" ? Shape{1, operand.type.elements(), 1, 1} : operand.type.shape;
}

std::string NativeKernels::version() const {
  const TensorType sample{DType::kFloat32, {2, 2}};
  const std::array steps = {Pointwise{Pointwise::Kind::kRelu}};
  std::string text;
  for (const Problem& problem : {StepsProblem({}, steps, sample), SoftmaxProblem(sample)}) {
    const std::optional<Candidate> found = Find(problem);
    if (found) absl::StrAppend(&text, "+", found->provider->version());
  }
  return text;
}

std::optional<Candidate> NativeKernels::Find(const Problem& problem) const {
  for (Candidate& candidate : registry_.List(problem, std::array{Backend::kGpu})) {
    if (KeepsLayouts(candidate.tactic, problem)) return std::move(candidate);
  }
  return std::nullopt;
}

absl::Status NativeKernels::Add(const Problem& problem, std::vector<Address> inputs, Address output,
                                const PrepareContext& context, Sequence& sequence) const {
  const std::optional<Candidate> found = Find(problem);
  if (!found) return Internal("the GPU has no kernel for ", ToString(problem));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel,
                        found->provider->Prepare(problem, found->tactic, context));
  sequence.Add(std::move(kernel), std::move(inputs), output);
  return absl::OkStatus();
}

bool NativeKernels::HasSteps(const Problem& problem, std::span<const Pointwise> steps,
                             const TensorType& result) const {
  return steps.empty() || Find(StepsProblem(problem, steps, result));
}

absl::Status NativeKernels::AddSteps(const Problem& problem, std::span<const Pointwise> steps,
                                     const TensorType& result, Address address,
                                     const PrepareContext& context, Sequence& sequence) const {
  if (steps.empty()) return absl::OkStatus();
  std::vector<Address> inputs = {address};
  for (const Pointwise& step : steps) {
    if (step.binary()) inputs.push_back(Address::Input(step.operand));
  }
  return Add(StepsProblem(problem, steps, result), std::move(inputs), address, context, sequence);
}

bool NativeKernels::HasSoftmax(const TensorType& type) const {
  return Find(SoftmaxProblem(type)).has_value();
}

absl::Status NativeKernels::AddSoftmax(const TensorType& type, Address input, Address output,
                                       const PrepareContext& context, Sequence& sequence) const {
  return Add(SoftmaxProblem(type), {input}, output, context, sequence);
}

}  // namespace opserve::cuda
