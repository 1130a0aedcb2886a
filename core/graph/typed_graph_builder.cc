#include "core/graph/typed_graph_builder.h"

#include <algorithm>
#include <utility>

#include "core/graph/node_binding.h"
#include "core/graph/op_context.h"

namespace opserve {
namespace {

bool Foldable(const Problem& problem) {
  return problem.schema->folds() && std::ranges::all_of(problem.inputs, [](const Operand& input) {
           return static_cast<bool>(input.constant);
         });
}

}  // namespace

TypedGraphBuilder::TypedGraphBuilder(const OpRegistry& ops, HostAllocator& allocator,
                                     Evaluator evaluate)
    : ops_(ops), allocator_(allocator), evaluate_(std::move(evaluate)) {}

ValueId TypedGraphBuilder::AddInput(TensorType type) {
  return graph_.inputs.emplace_back(graph_.AddValue({.type = std::move(type)}));
}

ValueId TypedGraphBuilder::AddConstant(Tensor value) {
  TensorType type = value.type();
  return graph_.AddValue({std::move(type), std::move(value)});
}

absl::StatusOr<SlotValues> TypedGraphBuilder::AddOp(Node node) {
  return OpContext(*this, std::move(node)).Run();
}

absl::StatusOr<std::vector<ValueId>> TypedGraphBuilder::AddTypedNode(TypedNode node) {
  for (const TensorType& type : node.problem.outputs) {
    ABSL_RETURN_IF_ERROR(CheckResultType(type, allocator_));
  }
  if (Foldable(node.problem)) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> results, Fold(node));
    for (Tensor& result : results) node.outputs.push_back(AddConstant(std::move(result)));
    return std::move(node.outputs);
  }
  for (const TensorType& type : node.problem.outputs) {
    node.outputs.push_back(graph_.AddValue({.type = type}));
  }
  producers_.resize(graph_.values.size(), -1);
  for (const ValueId output : node.outputs) {
    producers_[output] = static_cast<int>(graph_.nodes.size());
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

absl::StatusOr<std::vector<Tensor>> TypedGraphBuilder::Fold(const TypedNode& node) const {
  if (node.view && node.view->input == node.view->output) {
    return std::vector{Tensor(node.problem.output(), node.problem.inputs[0].constant.buffer())};
  }
  return evaluate_(node.problem);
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

}  // namespace opserve
