#include "core/compiler/compiler.h"

#include <algorithm>
#include <utility>

#include "core/kernel/preferred_tactics.h"
#include "core/compiler/passes/fuse_epilogues.h"
#include "core/compiler/passes/precision.h"
#include "core/compiler/passes/simplify.h"
#include "core/compiler/passes/specialize.h"
#include "core/compiler/block_choice.h"
#include "core/compiler/plan_builder.h"
#include "core/compiler/plan_contest.h"

namespace opserve {
namespace {

bool HasNoOutput(const Problem& problem) {
  return std::ranges::all_of(problem.outputs,
                             [](const TensorType& type) { return type.elements() == 0; });
}

// Folds constants with the reference kernels.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Problem& problem, const PlanContext& context) {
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

bool HasFastKernel(const Problem& problem, const PlanContext& context) {
  std::span<const Backend> backends = context.site.device.info().backends;
  if (context.backend != Backend::kUndefined) backends = {&context.backend, 1};
  return !ListPreferred(context.platform.kernels(), problem, backends).empty();
}

// What the plan holds besides the model's own constants and the pool's copies of them.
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

absl::StatusOr<Plan> BuildPlan(const Model& model, const TypedGraph& graph, const Draft& draft,
                               const PlanContext& context,
                               PlanBuilder::ReorderChooser choose_reorder) {
  PlanBuilder builder(graph, context, model.weights(), choose_reorder);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    ABSL_RETURN_IF_ERROR(context.cancellation.Check());
    const TypedNode& node = graph.nodes[i];
    if (HasNoOutput(node.problem)) {
      builder.AddEmpty(node);
      continue;
    }
    ABSL_RETURN_IF_ERROR(
        WithContext(node.view ? builder.AddView(node, *node.view)
                              : builder.AddKernel(node, draft.choices[i], draft.layouts.options[i]),
                    node.label));
  }
  return std::move(builder).Finish();
}

}  // namespace

absl::StatusOr<TypedGraph> Optimize(const Model& model, const Segment& segment,
                                    std::span<const TypedValue> inputs,
                                    const PlanContext& context) {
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
  // The CPU's tactics are all deterministic, so the option must not change its cache keys.
  ABSL_RETURN_IF_ERROR(ApplyPrecision(
      graph,
      {device.reduces_precision ? context.precision : Precision::kFloat32,
       context.deterministic && !device.is_host(), context.platform.ops(), allocator, has_kernel}));
  return graph;
}

absl::StatusOr<Plan> Compile(const Model& model, TypedGraph graph, const PlanContext& context,
                             Progress& progress) {
  const auto tunable = [](const TypedNode& node) { return node.problem.schema->tunable(); };
  progress.total += static_cast<int>(std::ranges::count_if(graph.nodes, tunable));
  Draft draft;
  for (const TypedNode& node : graph.nodes) {
    ABSL_RETURN_IF_ERROR(context.cancellation.Check());
    absl::StatusOr<Choices> found = Choices();
    if (!node.view && !HasNoOutput(node.problem)) found = ChooseKernels(node.problem, context);
    if (!found.ok()) return WithContext(found.status(), node.label);
    draft.choices.push_back(*std::move(found));
    if (tunable(node)) ++progress.done;
  }
  ABSL_RETURN_IF_ERROR(ChooseBlocks(graph, draft.choices, context));

  ReorderTimes reorders(graph, context);
  ABSL_ASSIGN_OR_RETURN(draft.layouts, reorders.Choose(draft.LayoutOptions(graph)));
  const auto build_rival = [&](const Draft& rival, const PlanContext& within) {
    return BuildPlan(model, graph, rival, within,
                     [&](const Problem& reorder) { return ChooseKernels(reorder, within); });
  };
  ABSL_RETURN_IF_ERROR(ConfirmPlan({graph, reorders, build_rival}, context, draft));

  const size_t pooled_before = model.weights().bytes_made();
  const auto take = [&](const Problem& reorder) { return reorders.TakeKernels(reorder); };
  ABSL_ASSIGN_OR_RETURN(Plan plan, BuildPlan(model, graph, draft, context, take));
  plan.bytes = OwnBytes(plan, model) + model.weights().bytes_made() - pooled_before;
  return plan;
}

}  // namespace opserve
