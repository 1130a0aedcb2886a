#include "core/graph/op_context.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/graph/node_binding.h"
#include "core/graph/typed_graph_builder.h"

namespace opserve {
namespace {

// Plan-time inputs are shapes, axes and the like, and their bytes are part of a plan's key.
constexpr int64_t kMaxPlanTimeElements = 1 << 16;

absl::Status CountPlanTimeElements(const SymbolicType& type, std::string_view name,
                                   int64_t& count) {
  count += type.example().elements();
  if (count <= kMaxPlanTimeElements) return absl::OkStatus();
  return InvalidArgument("input ", name, " must be a short list, but with ", ToString(type),
                         " it holds more than ", kMaxPlanTimeElements, " values");
}

}  // namespace

OpContext::OpContext(TypedGraphBuilder& builder, Node node)
    : builder_(builder), node_(std::move(node)) {}

absl::StatusOr<SlotValues> OpContext::Run() {
  if (!node_.schema->shape_rule()) return Internal(node_.schema->name(), " cannot be planned");
  ABSL_RETURN_IF_ERROR(ResolveTensorAttrs());
  const absl::Status rule_status = node_.schema->shape_rule()(*this);
  // A failed Emit is reported first, since its missing result may have caused the rule's own error.
  ABSL_RETURN_IF_ERROR(status_);
  ABSL_RETURN_IF_ERROR(rule_status);
  if (results_.empty()) results_ = Commit();
  ABSL_RETURN_IF_ERROR(status_);
  ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> positions,
                        ResultPositions(node_, results_.size()));
  size_t next = 0;
  for (ValueId& output : std::views::join(node_.outputs)) output = results_[positions[next++]];
  return std::move(node_.outputs);
}

absl::Status OpContext::ResolveTensorAttrs() {
  const size_t slots = node_.schema->inputs().size();
  for (size_t i = 0; i < node_.tensor_attrs.size(); ++i) {
    const AttrSpec& spec = *node_.tensor_attrs[i];
    const std::vector<ValueId>& inputs = node_.inputs[slots + i];
    const auto is_float = [this](ValueId input) { return IsFloat(Type(input).dtype); };
    if ((spec.type() == AttrType::kInt || spec.type() == AttrType::kInts) &&
        std::ranges::none_of(inputs, is_float)) {
      ABSL_ASSIGN_OR_RETURN(const Dims sizes, PlanTimeSizes(inputs, spec.name()));
      ABSL_RETURN_IF_ERROR(spec.AcceptSizes(sizes, node_.attrs));
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, PlanTimeTensors(inputs, spec.name()));
    ABSL_RETURN_IF_ERROR(SetFromTensors(spec, tensors, node_.attrs));
  }
  node_.inputs.resize(slots);
  return absl::OkStatus();
}

Tensor OpContext::ConstantOf(ValueId value) const {
  return value == kNoValue ? Tensor() : builder_.value(value).constant;
}

const std::vector<ValueId>& OpContext::Inputs(std::string_view slot) const {
  return node_.inputs.at(FindSlot(node_.schema->inputs(), slot));
}

SymbolicType OpContext::Type(ValueId value) const {
  return value == kNoValue ? SymbolicType() : builder_.value(value).type;
}

const TypedNode* OpContext::Producer(ValueId value) const {
  return value == kNoValue ? nullptr : builder_.producer(value);
}

absl::StatusOr<std::vector<Tensor>> OpContext::PlanTimeTensors(const std::vector<ValueId>& inputs,
                                                               std::string_view name) const {
  std::vector<Tensor> tensors;
  int64_t elements = 0;
  for (const ValueId input : inputs) {
    ABSL_RETURN_IF_ERROR(CountPlanTimeElements(Type(input), name, elements));
    ABSL_ASSIGN_OR_RETURN(tensors.emplace_back(), builder_.Pin(input));
    if (!tensors.back()) return Internal("input ", name, " is not known when compiling");
  }
  return tensors;
}

absl::StatusOr<Dims> OpContext::Elements(ValueId value, std::string_view slot) const {
  if (std::optional<Dims> elements = builder_.ElementsOf(value)) return *std::move(elements);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, PlanTimeTensors({value}, slot));
  return EncodeElements(tensors[0]);
}

absl::StatusOr<Dims> OpContext::PlanTimeSizes(const std::vector<ValueId>& inputs,
                                              std::string_view name) const {
  Dims sizes;
  int64_t count = 0;
  for (const ValueId input : inputs) {
    const SymbolicType type = Type(input);
    ABSL_RETURN_IF_ERROR(CountPlanTimeElements(type, name, count));
    if (IsFloat(type.dtype)) {
      return InvalidArgument("input ", name, " must hold integers, not ", ToString(type));
    }
    ABSL_ASSIGN_OR_RETURN(const Dims elements, Elements(input, name));
    sizes.insert(sizes.end(), elements.begin(), elements.end());
  }
  return sizes;
}

absl::StatusOr<Dims> OpContext::IntValues(std::string_view slot) const {
  return PlanTimeSizes(Inputs(slot), slot);
}

absl::StatusOr<Floats> OpContext::FloatValues(std::string_view slot) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, PlanTimeTensors(Inputs(slot), slot));
  Floats values;
  for (const Tensor& tensor : tensors) {
    for (int64_t i = 0; i < tensor.type().elements(); ++i) values.push_back(tensor.FloatAt(i));
  }
  return values;
}

size_t OpContext::OutputCount(std::string_view slot) const {
  return node_.outputs.at(FindSlot(node_.schema->outputs(), slot)).size();
}

void OpContext::SetInput(std::string_view slot, ValueId value) {
  std::vector<ValueId>& values = node_.inputs.at(FindSlot(node_.schema->inputs(), slot));
  values.assign(value == kNoValue ? 0 : 1, value);
}

void OpContext::SetView(SymbolicType type, View view) {
  typed_.view = view;
  AddOutput(std::move(type));
}

void OpContext::SetPointwise(SymbolicType type, Pointwise step) {
  if (step.binary()) step.operand = 1;
  typed_.problem.pointwise = true;
  typed_.problem.epilogue = {step};
  node_.attrs = {};
  AddOutput(std::move(type));
}

ValueId OpContext::TakeResult() {
  return (results_.empty() ? Commit() : std::exchange(results_, {})).front();
}

std::vector<ValueId> OpContext::Commit() {
  std::vector<ValueId> none(std::max<size_t>(typed_.problem.outputs.size(), 1), kNoValue);
  if (!status_.ok()) return none;
  TypedNode node = std::exchange(typed_, {});
  node.label = node_.label;
  node.problem.schema = node_.schema;
  node.problem.attrs = node_.attrs;
  for (size_t i = 0; i < node_.inputs.size(); ++i) {
    const SlotSpec& slot = node_.schema->inputs()[i];
    if (slot.is(kPlanTime)) continue;
    for (const ValueId input : node_.inputs[i]) {
      const TypedValue& value = builder_.value(input);
      node.inputs.push_back(input);
      node.problem.inputs.push_back({slot.name, value.type, value.constant});
    }
  }
  absl::StatusOr<std::vector<ValueId>> outputs = builder_.AddTypedNode(std::move(node));
  status_ = outputs.status();
  return std::move(outputs).value_or(none);
}

ValueId OpContext::Emit(std::string_view op, const std::vector<ValueId>& inputs,
                        const Attributes& attrs) {
  return EmitAll(op, inputs, attrs).front();
}

std::vector<ValueId> OpContext::EmitAll(std::string_view op, const std::vector<ValueId>& inputs,
                                        const Attributes& attrs, size_t pieces) {
  const absl::StatusOr<const OpSchema*> schema = builder_.ops().Find(op);
  status_.Update(schema.status());
  if (!schema.ok()) return std::vector(std::max<size_t>(pieces, 1), kNoValue);
  Node node{
      .schema = *schema, .inputs = SlotValues((*schema)->inputs().size()), .label = node_.label};
  size_t slot = 0;
  for (const ValueId input : inputs) {
    if (input != kNoValue) node.inputs.at(slot).push_back(input);
    if (!node.schema->inputs()[slot].is(kDuplicable)) ++slot;
  }
  for (const SlotSpec& spec : node.schema->outputs()) {
    const size_t single = spec.is(kIntermediate) ? 0 : 1;
    node.outputs.emplace_back(spec.is(kDuplicable) ? pieces : single, kNoValue);
  }
  const auto add = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(node.attrs, node.schema->Resolve(attrs));
    ABSL_ASSIGN_OR_RETURN(node.outputs, builder_.AddOp(node));
    return absl::OkStatus();
  };
  if (status_.ok()) status_ = add();
  const auto outputs = std::views::join(node.outputs);
  return {outputs.begin(), outputs.end()};
}

ValueId OpContext::Reshape(ValueId value, const Dims& shape) {
  const SymbolicType type = Type(value);
  if (!status_.ok() || type.shape == shape) return value;
  return Emit("reshape2", {value}, {{"shape", shape}, {"allow_zero", true}});
}

ValueId OpContext::NewConstant(const SymbolicType& type) {
  if (status_.ok()) status_ = Validate(type);
  if (!status_.ok()) return kNoValue;
  absl::StatusOr<Tensor> tensor = Tensor::Allocate(type.Pin(), builder_.allocator(), "a constant");
  status_ = tensor.status();
  return tensor.ok() ? builder_.AddConstant(*std::move(tensor)) : kNoValue;
}

ValueId OpContext::Constant(const SymbolicType& type, const Floats& elements) {
  if (elements.size() == 1 && !type.shape.is_constant()) {
    return Emit("expand_v2", {Constant(type.dtype, elements)}, {{"shape", type.shape}});
  }
  const ValueId id = NewConstant(type);
  const Tensor tensor = ConstantOf(id);
  for (int64_t i = 0, count = tensor ? tensor.type().elements() : 0; i < count; ++i) {
    StoreFloat(type.dtype, tensor.data(), i, elements.at(elements.size() == 1 ? 0 : i));
  }
  return id;
}

ValueId OpContext::IntConstant(const SymbolicType& type, const Dims& elements) {
  if (elements.size() == 1 && !type.shape.is_constant()) {
    return Emit("expand_v2", {IntConstant(type.dtype, elements)}, {{"shape", type.shape}});
  }
  if (status_.ok() && !elements.is_constant() && type.elements() == elements.size()) {
    const absl::StatusOr<ValueId> list =
        builder_.AddList({DType::kInt64, type.shape.Pin()}, elements);
    status_ = list.status();
    return Emit("cast", {list.value_or(kNoValue)}, {{"out_dtype", PaddleNumber(type.dtype)}});
  }
  const Ints numbers = elements.Pin();
  const ValueId id = NewConstant(type);
  const Tensor tensor = ConstantOf(id);
  for (int64_t i = 0, count = tensor ? tensor.type().elements() : 0; i < count; ++i) {
    StoreInt(type.dtype, tensor.data(), i, numbers.at(numbers.size() == 1 ? 0 : i));
  }
  return id;
}

}  // namespace opserve
