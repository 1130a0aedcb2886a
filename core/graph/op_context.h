#ifndef OPSERVE_CORE_GRAPH_OP_CONTEXT_H_
#define OPSERVE_CORE_GRAPH_OP_CONTEXT_H_

#include <optional>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/graph/typed_graph.h"

namespace opserve {

class TypedGraphBuilder;

// What a shape rule sees of its op. It lives for one call of the rule, on the calling thread. The
// rule ends in one of two ways:
//   - AddOutput, SetView or SetPointwise: the op runs as itself. The rule should first rewrite
//     attrs() into one canonical form, which kernels read and the cache is keyed on.
//   - Replace: the op is a decomposition into the ops that the rule has emitted.
// Emit and Constant keep their first error for status(), and return kNoValue from then on, so a
// decomposition reads as a formula.
//
// Sizes may be symbolic; see Dim. A rule that pins one makes the model compile again for each value
// of that size.
class OpContext {
 public:
  OpContext(TypedGraphBuilder& builder, Node node);

  // Runs the op's shape rule and returns its outputs.
  absl::StatusOr<SlotValues> Run();

  Attributes& attrs() { return node_.attrs; }

  const std::vector<ValueId>& Inputs(std::string_view slot) const;
  bool Has(std::string_view slot) const { return !Inputs(slot).empty(); }
  ValueId Input(std::string_view slot) const { return Has(slot) ? Inputs(slot)[0] : kNoValue; }
  SymbolicType Type(std::string_view slot) const { return Type(Input(slot)); }
  SymbolicType Type(ValueId value) const;
  const TypedNode* Producer(ValueId value) const;
  Tensor ConstantOf(ValueId value) const;  // Unset unless the value happens to be known.

  // The elements of all the tensors in a kPlanTime slot.
  absl::StatusOr<Dims> IntValues(std::string_view slot) const;
  absl::StatusOr<Floats> FloatValues(std::string_view slot) const;  // Pins them.
  // Those of one such tensor, of any dtype, as in TypedValue::elements.
  absl::StatusOr<Dims> Elements(ValueId value, std::string_view slot) const;

  // How many variables the user has named in an output slot.
  size_t OutputCount(std::string_view slot) const;

  // Makes the op read another value, or none, in place of a slot's.
  void SetInput(std::string_view slot, ValueId value);

  // Outputs are added in slot order: one per slot, named or not, but none for an intermediate slot
  // and one per variable for a duplicable one.
  void AddOutput(SymbolicType type) { typed_.problem.outputs.push_back(std::move(type)); }
  void SetView(SymbolicType type, View view = {});
  void SetPointwise(SymbolicType type, Pointwise step);

  // Adds the one-output op as described so far and returns its output, so that the rule can emit
  // more ops after it and then call Replace.
  ValueId TakeResult();

  // `inputs` fill the op's slots in order, with kNoValue for an absent one; a duplicable slot takes
  // all the rest. Returns the first output.
  ValueId Emit(std::string_view op, const std::vector<ValueId>& inputs,
               const Attributes& attrs = {});
  // Returns all the outputs, with `pieces` of them for a duplicable slot.
  std::vector<ValueId> EmitAll(std::string_view op, const std::vector<ValueId>& inputs,
                               const Attributes& attrs = {}, size_t pieces = 1);
  ValueId Reshape(ValueId value, const Dims& shape);

  // A single element fills the whole tensor.
  ValueId Constant(const SymbolicType& type, const Floats& elements);
  ValueId IntConstant(const SymbolicType& type, const Dims& elements);

  // Gives the op's next output, in slot order.
  void Replace(ValueId value) { results_.push_back(value); }

  const absl::Status& status() const { return status_; }

 private:
  std::vector<ValueId> Commit();
  absl::Status ResolveTensorAttrs();
  absl::StatusOr<std::vector<Tensor>> PlanTimeTensors(const std::vector<ValueId>& inputs,
                                                      std::string_view name) const;
  absl::StatusOr<Dims> PlanTimeSizes(const std::vector<ValueId>& inputs,
                                     std::string_view name) const;
  ValueId NewConstant(const SymbolicType& type);

  TypedGraphBuilder& builder_;
  Node node_;
  TypedNode typed_;
  std::vector<ValueId> results_;
  absl::Status status_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_OP_CONTEXT_H_
