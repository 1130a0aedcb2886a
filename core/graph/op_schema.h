#ifndef OPSERVE_CORE_GRAPH_OP_SCHEMA_H_
#define OPSERVE_CORE_GRAPH_OP_SCHEMA_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/graph/attr_spec.h"

namespace opserve {

class EagerContext;
class OpContext;

// Flags of a slot, to be combined with |.
enum SlotFlag : uint8_t {
  kOptional = 1,
  kDuplicable = 2,    // Takes a list of variables.
  kIntermediate = 4,  // An output that only training uses. It may be named but is not computed.
  kPlanTime = 8,      // An input, such as a shape, whose value the shape rule reads.
};

struct SlotSpec {
  std::string name;
  std::string doc;
  int flags = 0;

  bool is(SlotFlag flag) const { return (flags & flag) != 0; }
};

// Checks an op's inputs and gives its outputs' types. OpContext says what else it may do.
using ShapeRule = std::function<absl::Status(OpContext&)>;

// Checks the inputs of an op whose outputs' sizes depend on data, and computes it, on the host.
using EagerRule = std::function<absl::Status(EagerContext&)>;

// All that is known about an op apart from its kernels.
class OpSchema {
 public:
  explicit OpSchema(std::string name) : name_(std::move(name)) {}

  OpSchema& Doc(std::string doc);
  OpSchema& Input(std::string name, std::string doc, int flags = 0);
  OpSchema& Output(std::string name, std::string doc, int flags = 0);
  OpSchema& Attr(AttrSpec spec);
  OpSchema& Infer(ShapeRule rule);

  // In place of a shape rule and kernels. The op runs between plans, so no rule can emit it.
  OpSchema& Eager(EagerRule rule);

  // Has the op's tactics measured, and counted under `family` in the cache's statistics.
  OpSchema& Tunable(std::string family);

  // Says that the op is a decomposition that includes a tunable op.
  OpSchema& Heavy();

  // Says that the outputs depend on the inputs' types alone, not on their elements.
  OpSchema& ReadsTypesOnly();

  // Returns `given` with defaults filled in and Paddle's bookkeeping dropped, all checked.
  // The `deferred` attributes come later, from tensors.
  absl::StatusOr<Attributes> Resolve(const Attributes& given,
                                     const std::vector<const AttrSpec*>& deferred = {}) const;

  absl::StatusOr<const AttrSpec*> FindAttr(std::string_view name) const;

  const std::string& name() const { return name_; }
  const std::string& doc() const { return doc_; }
  const std::vector<SlotSpec>& inputs() const { return inputs_; }
  const std::vector<SlotSpec>& outputs() const { return outputs_; }
  const std::vector<AttrSpec>& attrs() const { return attrs_; }
  const ShapeRule& shape_rule() const { return shape_rule_; }
  const EagerRule& eager_rule() const { return eager_rule_; }
  bool eager() const { return eager_rule_ != nullptr; }
  const std::string& family() const { return family_; }
  bool tunable() const { return !family_.empty(); }
  // Heavy and tunable ops are left to their fast kernels, however constant their inputs.
  bool folds() const { return !heavy_ && !tunable() && !eager(); }
  bool reads_types_only() const { return reads_types_only_; }

 private:
  absl::Status CheckUndeclared(const std::string& name, const Attribute& value) const;

  std::string name_;
  std::string doc_;
  std::vector<SlotSpec> inputs_;
  std::vector<SlotSpec> outputs_;
  std::vector<AttrSpec> attrs_;
  ShapeRule shape_rule_;
  EagerRule eager_rule_;
  std::string family_;
  bool heavy_ = false;
  bool reads_types_only_ = false;
};

// The position of the slot called `name`, or slots.size().
size_t FindSlot(const std::vector<SlotSpec>& slots, std::string_view name);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_OP_SCHEMA_H_
