#ifndef OPSERVE_CORE_GRAPH_TYPED_GRAPH_BUILDER_H_
#define OPSERVE_CORE_GRAPH_TYPED_GRAPH_BUILDER_H_

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/graph/op_registry.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Computes a problem whose inputs are all constant.
using Evaluator = std::function<absl::StatusOr<std::vector<Tensor>>(const Problem&)>;

// Computes a problem from the elements of its inputs, some of which are symbolic. Returns the
// elements of each output, or no outputs if it cannot.
using SizeFolder = std::function<std::vector<Dims>(const SymbolicProblem&, std::span<const Dims>)>;

// Builds a TypedGraph by running each op's shape rule, and folds constants as it goes. One thread
// at a time may call it.
class TypedGraphBuilder {
 public:
  TypedGraphBuilder(const OpRegistry& ops, HostAllocator& allocator, Evaluator evaluate,
                    SizeFolder fold_sizes = nullptr);

  ValueId AddInput(SymbolicType type);
  ValueId AddConstant(Tensor value);
  // Adds a value with these TypedValue::elements, or a constant if they are all constant.
  absl::StatusOr<ValueId> AddList(const TensorType& type, Dims elements);

  // Adds a node whose inputs are this builder's values, and returns its outputs. Only the number of
  // values in each slot of node.outputs matters.
  absl::StatusOr<SlotValues> AddOp(Node node);

  // Adds, or folds, a node whose shape rule has run, and fills in its outputs.
  absl::StatusOr<std::vector<ValueId>> AddTypedNode(TypedNode node);

  TypedGraph Finish(std::vector<ValueId> outputs) &&;

  const TypedValue& value(ValueId id) const { return graph_.values[id]; }

  // Null for inputs and constants. Valid until the next node is added.
  const TypedNode* producer(ValueId id) const;

  // The elements of a short list that is constant or symbolic, as in TypedValue::elements.
  std::optional<Dims> ElementsOf(ValueId id) const;

  // Computes a value that follows from constants and sizes, and pins the sizes that it depends on.
  // The result is unset if the value depends on the inputs' data.
  absl::StatusOr<Tensor> Pin(ValueId id);

  const OpRegistry& ops() const { return ops_; }
  HostAllocator& allocator() const { return allocator_; }

 private:
  std::vector<Dims> FoldSizes(const TypedNode& node) const;

  const OpRegistry& ops_;
  HostAllocator& allocator_;
  Evaluator evaluate_;
  SizeFolder fold_sizes_;
  TypedGraph graph_;
  std::vector<int> producers_;
  std::map<ValueId, Tensor> pinned_;
};

// Computes a problem whose inputs are all constant. A view of one shares its bytes.
absl::StatusOr<std::vector<Tensor>> Fold(const Problem& problem, const std::optional<View>& view,
                                         const Evaluator& evaluate);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_TYPED_GRAPH_BUILDER_H_
