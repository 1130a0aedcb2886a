#ifndef OPSERVE_CORE_GRAPH_OP_SCHEMA_H_
#define OPSERVE_CORE_GRAPH_OP_SCHEMA_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/graph/attr_spec.h"
#include "core/graph/value_range.h"
#include "core/tensor/shape.h"

namespace opserve {

class EagerContext;
class OpContext;
struct TensorType;
template <typename Type>
struct BasicProblem;
using Problem = BasicProblem<TensorType>;

// Flags of a slot, to be combined with |.
enum SlotFlag : uint8_t {
  kOptional = 1,
  kDuplicable = 2,    // Takes a list of variables.
  kIntermediate = 4,  // An output that only training uses. It may be named but is not computed.
  kPlanTime = 8,      // An input, such as a shape, whose value the shape rule reads.
  kScoreMask = 16,    // An input that is added before a softmax: all very low values mean the same.
};

// Facts about an op that the compiler, the tuner and `opserve bench` use, to be combined with |.
// None is required: an op that declares none stays in float32 and is checked within a tolerance.
enum OpProperty : uint16_t {
  // The op decomposes into a tunable op, so it is not evaluated during constant folding.
  kHeavy = 1,
  // The outputs depend on the inputs' types alone, not on their elements.
  kReadsTypesOnly = 2,
  // Each output element is a copy of an input element, or a constant.
  kMovesData = 4,
  // The op reads no more of its first input than it writes, as a slice or a gather does.
  kReadsSubset = 8,
  // The results need no rounding, or one that is fully specified, so all kernels give the same
  // bits. kMovesData implies it.
  kBitExact = 16,
  // The results are about as large as the inputs, so the op may run in float16 or bfloat16. Kernels
  // accumulate in float32, which makes a mean safe where a sum is not.
  kHalfSafe = 32,
  // A convolution, a matrix product or attention: a lower precision makes it faster.
  kMatrixProduct = 64,
  // The results are small however large the inputs are.
  kNormalizes = 128,
  // The op only converts its input to another dtype.
  kConvertsDType = 256,
  // The op multiplies an input by softmax weights, which may underflow to 0. An infinite input may
  // therefore give NaN.
  kWeighsBySoftmax = 512,
};

struct SlotSpec {
  std::string name;
  std::string doc;
  int flags = 0;

  bool is(SlotFlag flag) const { return (flags & flag) != 0; }
};

// Checks an op's inputs and gives its outputs' types. OpContext says what else it may do.
using ShapeRule = std::function<absl::Status(OpContext&)>;

// Checks the inputs of an op whose output sizes depend on data, and computes it on the host.
using EagerRule = std::function<absl::Status(EagerContext&)>;

// Properties that depend on the attributes or shapes of one problem of the op.
using ProblemPredicate = std::function<bool(const Problem&)>;
using ProblemCount = std::function<double(const Problem&)>;
using RangeRule = std::function<ValueRange(const Problem&, const Shape& input)>;

// Everything that is known about an op apart from its kernels. One thread builds it; once it is
// registered it never changes, and any thread may read it.
class OpSchema {
 public:
  using SlotNames = std::initializer_list<std::string_view>;

  explicit OpSchema(std::string name) : name_(std::move(name)) {}

  OpSchema& Doc(std::string doc) { return Set(doc_, std::move(doc)); }
  OpSchema& Input(std::string name, std::string doc, int flags = 0);
  OpSchema& Output(std::string name, std::string doc, int flags = 0);
  OpSchema& Attr(AttrSpec spec);
  OpSchema& Infer(ShapeRule rule) { return Set(shape_rule_, std::move(rule)); }

  // Replaces the shape rule and the kernels. The op runs between plans, so no rule can emit it.
  OpSchema& Eager(EagerRule rule) { return Set(eager_rule_, std::move(rule)); }

  // Has the op's tactics measured, and counted under `family` in the cache's statistics.
  OpSchema& Tunable(std::string family) { return Set(family_, std::move(family)); }

  // Adds OpProperty flags.
  OpSchema& Properties(int flags) { return Set(properties_, properties_ | flags); }
  OpSchema& Heavy() { return Properties(kHeavy); }
  OpSchema& ReadsTypesOnly() { return Properties(kReadsTypesOnly); }

  // Declares kBitExact for only some of the op's problems.
  OpSchema& BitExactIf(ProblemPredicate rule) { return Set(bit_exact_if_, std::move(rule)); }

  // For an op whose output elements are each one sum of products: how many products that is.
  OpSchema& SumsProducts(ProblemCount rule) { return Set(products_per_output_, std::move(rule)); }

  // For any other op that is limited by arithmetic and not by memory: its number of operations.
  OpSchema& Flops(ProblemCount rule) { return Set(flops_, std::move(rule)); }

  // The test data with which `opserve bench` fills these slots when they hold integers, or floats.
  // An op needs it only where arbitrary values are invalid, as indices are, or would overflow.
  OpSchema& TestIntegers(SlotNames slots, const RangeRule& rule);
  OpSchema& TestFloats(SlotNames slots, const RangeRule& rule);

  // Checks `given`, fills in the defaults and drops Paddle's bookkeeping attributes. It skips the
  // `deferred` attributes, whose values come from tensors later.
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
  // Whether constant folding may evaluate the op. Folding uses the slow reference kernels, so heavy
  // and tunable ops are left out.
  bool folds() const { return !has(kHeavy) && !tunable() && !eager(); }
  bool reads_types_only() const { return has(kReadsTypesOnly); }
  bool has(OpProperty property) const { return (properties_ & property) != 0; }

  // Each of these is empty unless the op has declared it.
  const ProblemPredicate& bit_exact_if() const { return bit_exact_if_; }
  const ProblemCount& products_per_output() const { return products_per_output_; }
  const ProblemCount& flops() const { return flops_; }
  RangeRule test_range(std::string_view slot, bool floats) const;

 private:
  template <typename T>
  OpSchema& Set(T& member, T value) {
    member = std::move(value);
    return *this;
  }

  absl::Status CheckUndeclared(const std::string& name, const Attribute& value) const;

  std::string name_;
  std::string doc_;
  std::vector<SlotSpec> inputs_;
  std::vector<SlotSpec> outputs_;
  std::vector<AttrSpec> attrs_;
  ShapeRule shape_rule_;
  EagerRule eager_rule_;
  std::string family_;
  int properties_ = 0;
  ProblemPredicate bit_exact_if_;
  ProblemCount products_per_output_;
  ProblemCount flops_;
  std::map<std::pair<std::string, bool>, RangeRule> test_ranges_;  // By slot, and whether floats.
};

// The position of the slot called `name`, or slots.size().
size_t FindSlot(const std::vector<SlotSpec>& slots, std::string_view name);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_OP_SCHEMA_H_
