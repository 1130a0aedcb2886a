#ifndef OPSERVE_CORE_GRAPH_PROBLEM_H_
#define OPSERVE_CORE_GRAPH_PROBLEM_H_

#include <string>
#include <string_view>
#include <vector>

#include "core/graph/attribute.h"
#include "core/graph/math_mode.h"
#include "core/graph/op_schema.h"
#include "core/graph/pointwise.h"
#include "core/tensor/tensor.h"

namespace opserve {

struct Operand {
  std::string_view slot;  // Points into the schema, or is kEpilogueSlot.
  TensorType type;
  Tensor constant;  // Set if the value is known when planning. Always plain and on the host.
};

inline constexpr std::string_view kEpilogueSlot = "Epilogue";

// An op at fixed types: all that a kernel knows of its work. The attributes are in the canonical
// form that the shape rule gave them, and the layouts are those in which the graph holds the
// tensors; a tactic may ask for others.
struct Problem {
  const OpSchema* schema = nullptr;
  Attributes attrs;
  std::vector<Operand> inputs;  // In slot order, without absent and plan-time ones.
  std::vector<TensorType> outputs;
  Epilogue epilogue;
  // The op is its epilogue alone, applied to inputs[0], which may broadcast too.
  bool pointwise = false;
  // Tactics must use exactly these layouts, because converting between them is all that the op
  // does.
  bool fixed_layouts = false;
  MathMode math;

  const TensorType& input(size_t index = 0) const { return inputs[index].type; }
  const TensorType& output() const { return outputs.front(); }

  // The dtype under which its kernels are registered.
  DType dtype() const { return inputs.empty() ? output().dtype : input().dtype; }

  // The position of the slot's first operand, or -1.
  int Find(std::string_view slot) const;

  bool HasEmptyOperand() const;
};

// The canonical text that names a problem in the cache and in logs. Stored caches depend on it.
std::string ToString(const Problem& problem);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_PROBLEM_H_
