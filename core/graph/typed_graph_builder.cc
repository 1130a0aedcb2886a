#include "core/graph/typed_graph_builder.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/graph/node_binding.h"
#include "core/graph/op_context.h"

namespace opserve {
namespace {

bool IsShortList(const SymbolicType& type) {
  return type.shape.is_constant() && type.example().elements() <= kMaxListedElements;
}

// Whether the result is the same for all sizes.
bool IsConstant(const SymbolicProblem& problem) {
  const auto known = [](const SymbolicOperand& input) { return static_cast<bool>(input.constant); };
  return std::ranges::all_of(problem.inputs, known) && SizesIn(problem).is_constant();
}

}  // namespace

TypedGraphBuilder::TypedGraphBuilder(const OpRegistry& ops, HostAllocator& allocator,
                                     Evaluator evaluate, SizeFolder fold_sizes)
    : ops_(ops),
      allocator_(allocator),
      evaluate_(std::move(evaluate)),
      fold_sizes_(std::move(fold_sizes)) {}

ValueId TypedGraphBuilder::AddInput(SymbolicType type) {
  return graph_.inputs.emplace_back(graph_.AddValue({.type = std::move(type)}));
}

ValueId TypedGraphBuilder::AddConstant(Tensor value) {
  SymbolicType type = value.type();
  return graph_.AddValue({std::move(type), std::move(value)});
}

absl::StatusOr<ValueId> TypedGraphBuilder::AddList(const TensorType& type, Dims elements) {
  if (!elements.is_constant()) return graph_.AddValue({type, Tensor(), std::move(elements)});
  ABSL_ASSIGN_OR_RETURN(Tensor constant, DecodeElements(type, elements.example(), allocator_));
  return AddConstant(std::move(constant));
}

absl::StatusOr<SlotValues> TypedGraphBuilder::AddOp(Node node) {
  return OpContext(*this, std::move(node)).Run();
}

absl::StatusOr<std::vector<ValueId>> TypedGraphBuilder::AddTypedNode(TypedNode node) {
  for (const SymbolicType& type : node.problem.outputs) {
    ABSL_RETURN_IF_ERROR(CheckResultType(type, allocator_));
  }
  if (node.problem.schema->folds() && IsConstant(node.problem)) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> results,
                          Fold(ExampleOf(node.problem), node.view, evaluate_));
    for (Tensor& result : results) node.outputs.push_back(AddConstant(std::move(result)));
    return std::move(node.outputs);
  }
  for (Dims& elements : FoldSizes(node)) {
    const TensorType type = node.problem.outputs[node.outputs.size()].example();
    ABSL_ASSIGN_OR_RETURN(node.outputs.emplace_back(), AddList(type, std::move(elements)));
  }
  if (!node.outputs.empty()) return std::move(node.outputs);
  for (const SymbolicType& type : node.problem.outputs) {
    node.outputs.push_back(graph_.AddValue({.type = type}));
  }
  producers_.resize(graph_.values.size(), -1);
  for (const ValueId output : node.outputs) {
    producers_[output] = static_cast<int>(graph_.nodes.size());
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

std::vector<Dims> TypedGraphBuilder::FoldSizes(const TypedNode& node) const {
  if (!fold_sizes_ || !node.problem.schema->folds()) return {};
  std::vector<Dims> inputs;
  for (const ValueId input : node.inputs) {
    std::optional<Dims> elements = ElementsOf(input);
    if (!elements) return {};
    inputs.push_back(*std::move(elements));
  }
  const auto is_plain = [](const SymbolicType& type) { return type.layout == Layout::kPlain; };
  if (!SizesIn(node.problem).is_constant() ||
      !std::ranges::all_of(node.problem.outputs, IsShortList) ||
      !std::ranges::all_of(node.problem.outputs, is_plain)) {
    return {};
  }
  if (node.view && node.view->input == node.view->output) return inputs;
  return fold_sizes_(node.problem, inputs);
}

std::optional<Dims> TypedGraphBuilder::ElementsOf(ValueId id) const {
  const TypedValue& value = graph_.values[id];
  if (!value.elements.empty()) return value.elements;
  if (value.constant && IsShortList(value.type)) return EncodeElements(value.constant);
  return std::nullopt;
}

absl::StatusOr<Tensor> TypedGraphBuilder::Pin(ValueId id) {
  std::set<int> needed;
  for (std::vector<ValueId> pending = {id}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    const TypedValue& value = graph_.values[next];
    const TypedNode* const node = producer(next);
    if (pinned_.contains(next)) continue;
    if (value.constant) {
      pinned_[next] = value.constant;
    } else if (!value.elements.empty()) {
      ABSL_ASSIGN_OR_RETURN(const Tensor list,
                            DecodeElements(value.type.Pin(), value.elements.Pin(), allocator_));
      pinned_[next] = list;
    } else if (node == nullptr || !node->problem.schema->folds()) {
      return Tensor();
    } else if (needed.insert(producers_[next]).second) {
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
  }
  for (const int index : needed) {
    const TypedNode& node = graph_.nodes[index];
    Problem problem = opserve::Pin(node.problem);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      problem.inputs[i].constant = pinned_.at(node.inputs[i]);
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results, Fold(problem, node.view, evaluate_));
    for (size_t i = 0; i < results.size(); ++i) pinned_[node.outputs[i]] = results[i];
  }
  return pinned_.at(id);
}

const TypedNode* TypedGraphBuilder::producer(ValueId id) const {
  if (id >= std::ssize(producers_) || producers_[id] < 0) return nullptr;
  return &graph_.nodes[producers_[id]];
}

TypedGraph TypedGraphBuilder::Finish(std::vector<ValueId> outputs) && {
  graph_.outputs = std::move(outputs);
  graph_.RemoveDeadNodes();
  return std::move(graph_);
}

absl::StatusOr<std::vector<Tensor>> Fold(const Problem& problem, const std::optional<View>& view,
                                         const Evaluator& evaluate) {
  if (view && view->input == view->output) {
    return std::vector{Tensor(problem.output(), problem.inputs[0].constant.buffer())};
  }
  return evaluate(problem);
}

}  // namespace opserve
