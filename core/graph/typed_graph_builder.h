#ifndef OPSERVE_CORE_GRAPH_TYPED_GRAPH_BUILDER_H_
#define OPSERVE_CORE_GRAPH_TYPED_GRAPH_BUILDER_H_

#include <functional>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/graph/op_registry.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Computes a problem whose inputs are all constant.
using Evaluator = std::function<absl::StatusOr<std::vector<Tensor>>(const Problem&)>;

// Builds a TypedGraph by running each op's shape rule, and folds constants as it goes. One thread
// at a time may call it.
class TypedGraphBuilder {
 public:
  TypedGraphBuilder(const OpRegistry& ops, HostAllocator& allocator, Evaluator evaluate);

  ValueId AddInput(TensorType type);
  ValueId AddConstant(Tensor value);

  // Adds a node whose inputs are this builder's values, and returns its outputs. Only the number of
  // values in each slot of node.outputs matters.
  absl::StatusOr<SlotValues> AddOp(Node node);

  // Adds, or folds, a node whose shape rule has run, and fills in its outputs.
  absl::StatusOr<std::vector<ValueId>> AddTypedNode(TypedNode node);

  TypedGraph Finish(std::vector<ValueId> outputs) &&;

  const TypedValue& value(ValueId id) const { return graph_.values[id]; }

  // Null for inputs and constants. Valid until the next node is added.
  const TypedNode* producer(ValueId id) const;

  const OpRegistry& ops() const { return ops_; }
  HostAllocator& allocator() const { return allocator_; }

 private:
  absl::StatusOr<std::vector<Tensor>> Fold(const TypedNode& node) const;

  const OpRegistry& ops_;
  HostAllocator& allocator_;
  Evaluator evaluate_;
  TypedGraph graph_;
  std::vector<int> producers_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_TYPED_GRAPH_BUILDER_H_
