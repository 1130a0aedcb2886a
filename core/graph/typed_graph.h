#ifndef OPSERVE_CORE_GRAPH_TYPED_GRAPH_H_
#define OPSERVE_CORE_GRAPH_TYPED_GRAPH_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "core/graph/symbolic_problem.h"

namespace opserve {

struct TypedValue {
  SymbolicType type;
  Tensor constant;
  // The elements of a short list that follows from the sizes of the inputs, such as a shape. Such a
  // value has no node. A float is held as the bits of a double.
  Dims elements;
};

inline constexpr int64_t kMaxListedElements = 64;

// Convert between a tensor and the numbers that TypedValue::elements stand for.
Ints EncodeElements(const Tensor& tensor);
absl::StatusOr<Tensor> DecodeElements(const TensorType& type, std::span<const int64_t> elements,
                                      HostAllocator& allocator);

// Says that an op moves no data: its input in one layout is its output in another.
struct View {
  Layout input = Layout::kPlain;
  Layout output = Layout::kPlain;
};

struct TypedNode {
  SymbolicProblem problem;
  std::vector<ValueId> inputs;  // One for each of problem.inputs.
  std::vector<ValueId> outputs;
  std::optional<View> view;
  std::string label;
};

// A graph whose values have types, with its constants folded and only ops that have kernels left.
// The sizes may be symbolic.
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
