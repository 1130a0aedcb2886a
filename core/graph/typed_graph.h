#ifndef OPSERVE_CORE_GRAPH_TYPED_GRAPH_H_
#define OPSERVE_CORE_GRAPH_TYPED_GRAPH_H_

#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "core/graph/problem.h"

namespace opserve {

struct TypedValue {
  TensorType type;
  Tensor constant;
};

// Says that an op moves no data: its input in one layout is its output in another.
struct View {
  Layout input = Layout::kPlain;
  Layout output = Layout::kPlain;
};

struct TypedNode {
  Problem problem;
  std::vector<ValueId> inputs;  // One for each of problem.inputs.
  std::vector<ValueId> outputs;
  std::optional<View> view;
  std::string label;
};

// A graph at fixed input types, with its constants folded and only ops that have kernels left.
struct TypedGraph {
  std::vector<TypedValue> values;
  std::vector<TypedNode> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  ValueId AddValue(TypedValue value);

  // How often each value is read. Being an output counts.
  std::vector<int> CountUses() const;

  // Also releases the constants that nothing reads.
  void RemoveDeadNodes();
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_TYPED_GRAPH_H_
