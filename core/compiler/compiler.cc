#include "core/compiler/compiler.h"

#include <algorithm>
#include <utility>

#include "core/compiler/block_choice.h"
#include "core/compiler/passes/fuse_epilogues.h"
#include "core/compiler/passes/precision.h"
#include "core/compiler/passes/simplify.h"
#include "core/compiler/passes/specialize.h"
#include "core/compiler/plan_builder.h"
#include "core/compiler/plan_selection.h"
#include "core/kernel/preferred_tactics.h"

namespace opserve {
namespace {

bool HasNoOutput(const Problem& problem) {
  return std::ranges::all_of(problem.outputs,
                             [](const TensorType& type) { return type.elements() == 0; });
}

// Runs a problem whose inputs are all constant with its reference kernel, for constant folding.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Problem& problem,
                                             const CompileContext& context) {
  HostAllocator& allocator = context.platform.allocator();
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
  ABSL_ASSIGN_OR_RETURN(const Candidate reference, context.platform.kernels().Reference(problem));
  WeightPool unused;
  ABSL_ASSIGN_OR_RETURN(
      const std::unique_ptr<Kernel> kernel,
      reference.provider->Prepare(problem, reference.tactic,
                                  {context.host.device, context.host.stream, unused}));
  ABSL_ASSIGN_OR_RETURN(const Buffer scratch,
                        allocator.Allocate(kernel->scratch_bytes(), "folding constants"));
  ABSL_RETURN_IF_ERROR(kernel->Run({inputs, outputs, scratch.get(), context.host.stream}));
  return results;
}

bool HasFastKernel(const Problem& problem, const CompileContext& context) {
  std::span<const Backend> backends = context.site.device.info().backends;
  if (context.backend != Backend::kUndefined) backends = {&context.backend, 1};
  return !ListPreferred(context.platform.kernels(), problem, backends).empty();
}

// Estimates the plan's memory, without the model's constants and their copies in the weight pool.
size_t OwnBytes(const Plan& plan, const Model& model) {
  constexpr size_t kBytesPerStep = 32768;  // Mostly generated code.
  size_t bytes = (plan.steps.size() + 1) * kBytesPerStep;
  for (const Storage& storage : plan.storages) {
    if (storage.constant != nullptr && !model.HasConstantAt(storage.constant.get())) {
      bytes += storage.bytes;
    }
  }
  return bytes;
}

absl::StatusOr<Plan> BuildPlan(const Model& model, const TypedGraph& graph,
                               const KernelAssignment& assignment, const CompileContext& context,
                               PlanBuilder::ReorderChooser choose_reorder) {
  PlanBuilder builder(graph, context, model.weights(), choose_reorder);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    ABSL_RETURN_IF_ERROR(context.cancellation.Check());
    const TypedNode& node = graph.nodes[i];
    if (HasNoOutput(node.problem)) {
      builder.AddEmpty(node);
      continue;
    }
    ABSL_RETURN_IF_ERROR(WithContext(
        node.view ? builder.AddView(node, *node.view)
                  : builder.AddKernel(node, assignment.choices[i], assignment.layouts.options[i]),
        node.label));
  }
  return std::move(builder).Finish();
}

}  // namespace

absl::StatusOr<TypedGraph> Optimize(const Model& model, const Segment& segment,
                                    std::span<const TypedValue> inputs,
                                    const CompileContext& context) {
  HostAllocator& allocator = context.platform.allocator();
  const Evaluator evaluate = [&](const Problem& problem) { return Evaluate(problem, context); };
  TypedGraphBuilder builder(context.platform.ops(), allocator, evaluate);
  ABSL_ASSIGN_OR_RETURN(TypedGraph graph, Specialize(model.graph(), segment, inputs,
                                                     std::move(builder), context.cancellation));
  if (context.reference) return graph;
  const auto is_fast = [&](const Problem& problem) { return HasFastKernel(problem, context); };
  ABSL_RETURN_IF_ERROR(Simplify(graph, {context.platform.ops(), allocator, evaluate, is_fast}));
  ABSL_RETURN_IF_ERROR(
      FuseEpilogues(graph, [&](const Problem& problem) { return CanFuse(problem, context); }));

  const DeviceInfo& device = context.site.device.info();
  const auto has_kernel = [&](const Problem& problem) {
    return !ListPreferred(context.platform.kernels(), problem, device.backends).empty();
  };
  // All CPU tactics are deterministic, so the option is ignored there and changes no cache key.
  ABSL_RETURN_IF_ERROR(ApplyPrecision(
      graph,
      {device.reduces_precision ? context.precision : Precision::kFloat32,
       context.deterministic && !device.is_host(), context.platform.ops(), allocator, has_kernel}));
  return graph;
}

absl::StatusOr<Plan> Compile(const Model& model, TypedGraph graph, const CompileContext& context,
                             Progress& progress) {
  const auto tunable = [](const TypedNode& node) { return node.problem.schema->tunable(); };
  progress.total += static_cast<int>(std::ranges::count_if(graph.nodes, tunable));
  KernelAssignment assignment;
  for (const TypedNode& node : graph.nodes) {
    ABSL_RETURN_IF_ERROR(context.cancellation.Check());
    absl::StatusOr<KernelChoices> found = KernelChoices();
    if (!node.view && !HasNoOutput(node.problem)) found = ChooseKernels(node.problem, context);
    if (!found.ok()) return WithContext(found.status(), node.label);
    assignment.choices.push_back(*std::move(found));
    if (tunable(node)) ++progress.done;
  }
  ABSL_RETURN_IF_ERROR(ChooseBlocks(graph, assignment.choices, context));

  ReorderTimes reorders(graph, context);
  ABSL_ASSIGN_OR_RETURN(assignment.layouts, reorders.Choose(assignment.LayoutOptions(graph)));
  const auto build = [&](const KernelAssignment& alternative, const CompileContext& untuned) {
    return BuildPlan(model, graph, alternative, untuned,
                     [&](const Problem& reorder) { return ChooseKernels(reorder, untuned); });
  };
  ABSL_RETURN_IF_ERROR(SelectFastestPlan(graph, reorders, build, context, assignment));

  const size_t pooled_before = model.weights().bytes_made();
  const auto choose = [&](const Problem& reorder) { return reorders.ChooseForFinalPlan(reorder); };
  ABSL_ASSIGN_OR_RETURN(Plan plan, BuildPlan(model, graph, assignment, context, choose));
  plan.bytes = OwnBytes(plan, model) + model.weights().bytes_made() - pooled_before;
  return plan;
}

}  // namespace opserve
