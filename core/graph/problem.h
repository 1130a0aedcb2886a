#ifndef OPSERVE_CORE_GRAPH_PROBLEM_H_
#define OPSERVE_CORE_GRAPH_PROBLEM_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/attribute.h"
#include "core/graph/math_mode.h"
#include "core/graph/op_schema.h"
#include "core/graph/pointwise.h"
#include "core/tensor/tensor.h"

namespace opserve {

template <typename Type>
struct BasicOperand {
  std::string_view slot;  // Points into the schema, or is kEpilogueSlot.
  Type type;
  Tensor constant;  // Set if the value is known before any run. Always plain and on the host.
};

inline constexpr std::string_view kEpilogueSlot = "Epilogue";

// An op at fixed types: all that a kernel knows of its work. The attributes are in the canonical
// form that the shape rule gave them, and the layouts are those in which the graph holds the
// tensors; a tactic may ask for others.
template <typename Type>
struct BasicProblem {
  const OpSchema* schema = nullptr;
  Attributes attrs;
  std::vector<BasicOperand<Type>> inputs;  // In slot order, without absent and plan-time ones.
  std::vector<Type> outputs;
  Epilogue epilogue;
  // The op is its epilogue alone, applied to inputs[0], which may broadcast too.
  bool pointwise = false;
  // Tactics must use exactly these layouts, because converting between them is all that the op
  // does.
  bool fixed_layouts = false;
  MathMode math;

  const Type& input(size_t index = 0) const { return inputs[index].type; }
  const Type& output() const { return outputs.front(); }

  // The dtype under which its kernels are registered.
  DType dtype() const { return inputs.empty() ? output().dtype : input().dtype; }

  // The position of the slot's first operand, or -1.
  int Find(std::string_view slot) const {
    const auto found = std::ranges::find(inputs, slot, &BasicOperand<Type>::slot);
    return found == inputs.end() ? -1 : static_cast<int>(found - inputs.begin());
  }

  bool HasEmptyOperand() const {
    return std::ranges::any_of(inputs, [](const auto& in) { return in.type.elements() == 0; });
  }
};

using Operand = BasicOperand<TensorType>;
using Problem = BasicProblem<TensorType>;

// The canonical text that names a problem in the cache and in logs. Stored caches depend on it.
std::string ToString(const Problem& problem);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_PROBLEM_H_
