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

// Applies rewrite rules to a graph. A rule is given each node in order, looks back from it for a
// pattern, and emits the ops that replace it. For use by one thread.
class Rewriter {
 public:
  // Returns the values that replace the node's outputs, or none if the pattern does not match.
  using Rule = std::function<Values(Rewriter&, const TypedNode&)>;

  Rewriter(TypedGraph& graph, const SimplifyContext& context) : graph_(graph), context_(context) {}

  // Makes one pass over the graph. At each node it applies the first rule that matches and whose
  // new ops all have fast kernels. Rules do not see the new ops as roots until the next sweep.
  void Sweep(std::initializer_list<Rule> rules);

  SymbolicType Type(ValueId id) const;
  Dims ShapeOf(ValueId id) const { return Type(id).shape; }
  Tensor ConstantOf(ValueId id) const { return graph_.values[id].constant; }
  const Dims& ElementsOf(ValueId id) const { return graph_.values[id].elements; }
  // Returns the value of a float constant that has one element.
  std::optional<double> ScalarOf(ValueId id) const;
  // How often the value is read. Being an output counts.
  int Uses(ValueId id) const { return uses_[id]; }

  // Returns the node that produces the value, or null. If `op` is given, the node must be that op.
  // The pointer is valid until the sweep ends.
  const TypedNode* Producer(ValueId id, std::string_view op = "") const;
  // As Producer, but null unless the value has one reader, so that replacing the reader removes the
  // node too.
  const TypedNode* SoleProducer(ValueId id, std::string_view op = "") const;

  // These add ops as OpContext's methods do. After a failure they return kNoValue, and the rewrite
  // is dropped.
  ValueId Emit(std::string_view op, const Values& inputs, const Attributes& attrs = {});
  Values EmitAll(std::string_view op, const Values& inputs, const Attributes& attrs, size_t pieces);
  ValueId Reshape(ValueId id, const Dims& shape);
  ValueId Transpose(ValueId id, const Ints& order);
  ValueId Fill(const SymbolicType& type, double value);
  // Makes a constant as ConstantFolder does.
  ValueId Fold(std::string_view recipe, const Tensor& source, const TensorType& type,
               absl::FunctionRef<void(const Tensor&)> fill);
  // Emits the pointwise `op` with parameters that its attributes may not be able to express.
  ValueId EmitStep(std::string_view op, ValueId x, const Pointwise& step);
  // Emits the pointwise `node` again, on other inputs of one rank.
  ValueId EmitLike(const TypedNode& node, const Values& inputs, const Dims& shape);

 private:
  Values Try(const Rule& rule, const TypedNode& node);
  bool IsFast(const SymbolicProblem& problem);
  ValueId AddValue(TypedValue value);
  void Append(TypedNode node);
  bool IsUnused(const TypedNode& node) const;
  void ChangeUses(ValueId id, int change);

  TypedGraph& graph_;
  const SimplifyContext& context_;
  std::deque<TypedNode> nodes_;  // The nodes visited or emitted so far.
  std::vector<const TypedNode*> producers_;
  std::vector<int> uses_;  // Reads by dead nodes do not count.
  std::string label_;
  bool failed_ = false;
  absl::flat_hash_map<std::string, bool> fast_;
};

inline bool IsOp(const TypedNode& node, std::string_view op) {
  return node.problem.schema->name() == op;
}

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_REWRITER_H_
