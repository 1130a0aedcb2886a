#ifndef OPSERVE_CORE_COMPILER_PASSES_REWRITER_H_
#define OPSERVE_CORE_COMPILER_PASSES_REWRITER_H_

#include <deque>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/compiler/passes/simplify.h"

namespace opserve {

using Values = std::vector<ValueId>;

// Offers each node of a graph, in order, to rules that look back from it for a pattern.
class Rewriter {
 public:
  // Returns the values that replace the node's outputs, or none.
  using Rule = std::function<Values(Rewriter&, const TypedNode&)>;

  Rewriter(TypedGraph& graph, const SimplifyContext& context) : graph_(graph), context_(context) {}

  // The first rule whose new ops all have fast kernels wins. They are offered in the next sweep.
  void Sweep(std::initializer_list<Rule> rules);

  TensorType Type(ValueId id) const;
  Shape ShapeOf(ValueId id) const { return Type(id).shape; }
  Tensor ConstantOf(ValueId id) const { return graph_.values[id].constant; }
  // Set for a constant of one float.
  std::optional<double> ScalarOf(ValueId id) const;
  // How often the value is read. Being an output counts.
  int Uses(ValueId id) const { return uses_[id]; }

  // The node that makes the value, if it is an `op` or that is empty. Valid during the sweep.
  const TypedNode* Producer(ValueId id, std::string_view op = "") const;
  // Likewise, if nothing else reads the value, so that the node would go with its reader.
  const TypedNode* SoleProducer(ValueId id, std::string_view op = "") const;

  // As OpContext's. After a failure they give kNoValue, and the rewrite is dropped.
  ValueId Emit(std::string_view op, const Values& inputs, const Attributes& attrs = {});
  Values EmitAll(std::string_view op, const Values& inputs, const Attributes& attrs, size_t pieces);
  ValueId Reshape(ValueId id, const Shape& shape);
  ValueId Transpose(ValueId id, const Ints& order);
  ValueId Fill(const TensorType& type, double value);
  // Emits the pointwise `op` with parameters that its attributes may not be able to express.
  ValueId EmitStep(std::string_view op, ValueId x, const Pointwise& step);
  // Emits the pointwise `node` again, on other inputs of one rank.
  ValueId EmitLike(const TypedNode& node, const Values& inputs, const Shape& shape);

 private:
  Values Try(const Rule& rule, const TypedNode& node);
  bool IsFast(const Problem& problem);
  ValueId AddValue(TypedValue value);
  void Append(TypedNode node);
  bool IsUnused(const TypedNode& node) const;
  void ChangeUses(ValueId id, int change);

  TypedGraph& graph_;
  const SimplifyContext& context_;
  std::deque<TypedNode> nodes_;  // Those passed and emitted so far.
  std::vector<const TypedNode*> producers_;
  std::vector<int> uses_;  // Without those by nodes that are unused themselves.
  std::string label_;
  bool failed_ = false;
  absl::flat_hash_map<std::string, bool> fast_;
};

inline bool IsOp(const TypedNode& node, std::string_view op) {
  return node.problem.schema->name() == op;
}

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_REWRITER_H_
