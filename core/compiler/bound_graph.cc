#include "core/compiler/bound_graph.h"

#include <algorithm>
#include <utility>

#include "core/compiler/compiled_graph.h"
#include "core/compiler/folding.h"
#include "core/compiler/passes/non_finite.h"
#include "core/graph/typed_graph_builder.h"

namespace opserve {
namespace {

// Such as "op 3 (take) on X=float32[2,3], Index=int64[4]".
std::string Describe(std::string_view label, const Problem& problem) {
  constexpr size_t kMaxLength = 400;
  std::string text(label);
  const char* separator = " on ";
  for (const Operand& input : problem.inputs) {
    if (text.size() > kMaxLength) return text + ", ...";
    absl::StrAppend(&text, std::exchange(separator, ", "), input.slot, "=", ToString(input.type));
  }
  return text;
}

Problem WithConstants(Problem problem, std::span<const ValueId> inputs,
                      const std::vector<BoundValue>& values) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const Tensor* const constant = values[inputs[i]].constant) {
      problem.inputs[i].constant = *constant;
    }
  }
  return problem;
}

absl::Status Choose(BoundOp& op, const std::optional<View>& view, const CompileContext& context) {
  if (view) {
    op.layouts = {{{view->input}, {view->output}}};
  } else if (HasNoOutput(op.query.problem)) {
    const Tactic plain = TacticInLayout("", op.query.problem, Layout::kPlain);
    op.layouts = {{plain.inputs, plain.outputs}};
  } else {
    ABSL_ASSIGN_OR_RETURN(op.choices, ChooseKernels(op.query, context));
  }
  for (const KernelOption& option : op.choices.options) {
    const Tactic& tactic = option.candidate.tactic;
    op.layouts.push_back({tactic.inputs, tactic.outputs, option.seconds});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const BoundOp>> BindOp(const CompiledGraph::Op& source,
                                                      const CompiledGraph::Node& node,
                                                      const Sizes& sizes,
                                                      const std::vector<BoundValue>& values,
                                                      const CompileContext& context) {
  Problem problem = WithConstants(ProblemAt(source.problem, sizes), node.inputs, values);
  const bool reference_only =
      source.reference_only || (source.reads_sized_constant && PadsNonFiniteFilter(problem));
  auto op = std::make_shared<BoundOp>(KernelQuery(std::move(problem), source.free, reference_only));
  op->sizes = sizes.Of(source.sizes);
  for (const auto& [firsts, extents] : source.pieces) {
    op->pieces.push_back({sizes.Of(firsts), sizes.Of(extents)});
  }
  ABSL_RETURN_IF_ERROR(WithContext(Choose(*op, node.view, context), node.label));
  return op;
}

// A tunable op is never the same, because the cache may have changed.
bool IsUnchanged(const BoundOp& previous, const CompiledGraph::Op& source, const Sizes& sizes) {
  return !source.problem.schema->tunable() &&
         std::ranges::equal(previous.sizes, source.sizes, {}, {},
                            [&sizes](Dim size) { return sizes.Of(size); });
}

}  // namespace

absl::StatusOr<BoundGraph> BoundGraph::Create(const CompiledGraph& compiled, const Sizes& sizes,
                                              const CompileContext& context,
                                              const BoundOps* previous) {
  BoundGraph graph;
  graph.inputs = compiled.inputs;
  graph.outputs = compiled.outputs;
  graph.values.reserve(compiled.values.size());
  for (const auto& [constant, free_axes] : compiled.values) {
    graph.values.push_back({&constant.type(), constant ? &constant : nullptr, free_axes});
  }
  graph.input_types_.reserve(compiled.inputs.size());
  for (size_t i = 0; i < compiled.inputs.size(); ++i) {
    graph.values[compiled.inputs[i]].type =
        &graph.input_types_.emplace_back(compiled.input_types[i].At(sizes));
  }
  ABSL_RETURN_IF_ERROR(graph.ComputeSizedConstants(compiled, sizes, context));
  graph.ops.resize(compiled.ops.size());
  graph.nodes.reserve(compiled.nodes.size());
  for (const CompiledGraph::Node& node : compiled.nodes) {
    std::shared_ptr<const BoundOp>& op = graph.ops[node.op];
    const CompiledGraph::Op& source = compiled.ops[node.op];
    if (op == nullptr && previous != nullptr && IsUnchanged(*(*previous)[node.op], source, sizes)) {
      op = (*previous)[node.op];
    } else if (op == nullptr) {
      ABSL_RETURN_IF_ERROR(context.cancellation.Check());
      ABSL_ASSIGN_OR_RETURN(op, BindOp(source, node, sizes, graph.values, context));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      graph.values[node.outputs[i]].type = &op->query.problem.outputs[i];
    }
    graph.nodes.push_back(
        {op.get(), graph.nodes.size(), node.inputs, node.outputs, node.view, node.label});
  }
  return graph;
}

absl::Status BoundGraph::ComputeSizedConstants(const CompiledGraph& compiled, const Sizes& sizes,
                                               const CompileContext& context) {
  for (const auto& [id, list] : compiled.lists) {
    ABSL_ASSIGN_OR_RETURN(
        Tensor tensor,
        DecodeElements(list.type.At(sizes), sizes.Of(list.elements), context.platform.allocator()));
    SetConstant(id, std::move(tensor));
  }
  const Evaluator evaluate = [&](const Problem& problem) {
    return Evaluate(problem, context.platform);
  };
  for (const TypedNode& node : compiled.sized_nodes) {
    ABSL_RETURN_IF_ERROR(context.cancellation.Check());
    const Problem problem = WithConstants(ProblemAt(node.problem, sizes), node.inputs, values);
    absl::StatusOr<std::vector<Tensor>> results = Fold(problem, node.view, evaluate);
    if (!results.ok()) return WithContext(results.status(), Describe(node.label, problem));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      SetConstant(node.outputs[i], std::move((*results)[i]));
    }
  }
  return absl::OkStatus();
}

void BoundGraph::SetConstant(ValueId id, Tensor tensor) {
  values[id].constant = &constants_.emplace_back(std::move(tensor));
  values[id].type = &constants_.back().type();
}

absl::StatusOr<const BoundOp*> BoundGraph::AddOp(KernelQuery query, const CompileContext& context) {
  std::string key = absl::StrCat(query.text, context.timings == nullptr ? " default " : " ");
  for (const bool free : query.free) key += free ? '1' : '0';
  if (const auto found = added_.find(key); found != added_.end()) return found->second;
  auto op = std::make_shared<BoundOp>(std::move(query));
  ABSL_RETURN_IF_ERROR(Choose(*op, std::nullopt, context));
  return added_[key] = ops.emplace_back(std::move(op)).get();
}

absl::StatusOr<const BoundOp*> BoundGraph::AddDefaultsOf(const BoundOp& tuned,
                                                         const CompileContext& context) {
  const BoundOp*& known = defaults_[&tuned];
  if (known != nullptr) return known;
  auto op = std::make_shared<BoundOp>(tuned);
  op->layouts.clear();
  ABSL_RETURN_IF_ERROR(Choose(*op, std::nullopt, WithoutTimings(context)));
  op->choices.lookup = tuned.choices.lookup;
  return known = ops.emplace_back(std::move(op)).get();
}

FreeSizes BoundGraph::FreeSizesOf(std::span<const ValueId> inputs,
                                  std::span<const ValueId> outputs) const {
  FreeSizes free;
  for (const std::span<const ValueId> ids : {inputs, outputs}) {
    for (const ValueId id : ids) {
      for (int64_t axis = 0; axis < values[id].type->rank(); ++axis) {
        free.push_back((values[id].free_axes >> axis & 1) != 0);
      }
    }
  }
  return std::ranges::count(free, true) > 0 ? free : FreeSizes();
}

std::vector<int> BoundGraph::CountUses(std::span<const BoundNode> readers) const {
  std::vector<int> uses(values.size());
  for (const ValueId output : outputs) ++uses[output];
  for (const BoundNode& node : readers) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  return uses;
}

bool BoundGraph::all_measured() const {
  return std::ranges::all_of(ops, [](const auto& op) {
    const std::optional<CacheLookup>& lookup = op->choices.lookup;
    return !lookup || lookup->outcome == LookupOutcome::kHit;
  });
}

bool BoundGraph::all_exact() const {
  return all_measured() && std::ranges::none_of(ops, [](const auto& op) {
           const std::optional<CacheLookup>& lookup = op->choices.lookup;
           return lookup && (lookup->by_range || lookup->partial);
         });
}

std::span<const ValueId> BoundGraph::Keep(std::vector<ValueId> ids) {
  return id_lists_.emplace_back(std::move(ids));
}

std::string_view BoundGraph::Keep(std::string text) { return texts->emplace_back(std::move(text)); }

}  // namespace opserve
