#ifndef OPSERVE_CORE_GRAPH_GRAPH_H_
#define OPSERVE_CORE_GRAPH_GRAPH_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/attribute.h"
#include "core/graph/op_schema.h"
#include "core/tensor/tensor.h"

namespace opserve {

using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

// The values in each slot of an op, in the order of its schema's slots.
using SlotValues = std::vector<std::vector<ValueId>>;

struct Value {
  std::string name;
  Tensor constant;  // Set for a resident weight.
  // The type that a model's file declares for an input. The dtype is enforced. The dimensions, -1
  // if unknown, are only hints.
  std::optional<TensorType> declared;
  bool captured = false;  // A body holds a copy of this constant, so no feed may replace it.
};

struct Graph;
// The subgraphs of a branch or a loop.
using Bodies = std::vector<std::shared_ptr<const Graph>>;

// An op whose slots and attributes agree with its schema.
struct Node {
  const OpSchema* schema = nullptr;
  Attributes attrs;
  SlotValues inputs;
  SlotValues outputs;
  std::string label;  // Names the op in errors, such as "op 3 (conv2d)".
  // Attributes that are given as tensors. Their values come after the slots in `inputs`.
  std::vector<const AttrSpec*> tensor_attrs;
  Bodies bodies;
};

// A model in single-assignment form, without shapes. Nodes come after what they read.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_GRAPH_H_
