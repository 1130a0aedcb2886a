#include "core/formats/onnx/converter.h"

#include <algorithm>

#include "core/formats/onnx/node_state.h"

namespace opserve::onnx_import {
namespace {

template <typename T>
T Read(NodeState& node, std::string_view name, std::optional<T> fallback) {
  node.unread_attrs.erase(std::string(name));
  const Attribute* value = node.attrs.Find(name);
  if (value == nullptr && fallback) return *std::move(fallback);
  if (value == nullptr) value = node.defaults.Find(name);
  if (value == nullptr) {
    node.status.Update(InvalidArgument("attribute ", Quote(name), " is missing"));
    return T();
  }
  const AttrType type = TypeOf(Attribute(T()));
  if (const std::optional<Attribute> fitted = Coerce(*value, type)) return std::get<T>(*fitted);
  node.status.Update(InvalidArgument("attribute ", Quote(name), " must be of type ", Name(type),
                                     ", not ", Name(TypeOf(*value))));
  return T();
}

const OpSchema* FindOp(NodeState& node, std::string_view op) {
  const absl::StatusOr<const OpSchema*> schema = node.ops.Find(op);
  if (!schema.ok()) node.status.Update(Unimplemented("it needs the op ", Quote(op)));
  return schema.value_or(nullptr);
}

NamedSlots AssignSlots(NodeState& node, const OpSchema& schema, const Vars& inputs) {
  NamedSlots slots;
  for (const SlotSpec& slot : schema.inputs()) slots.emplace_back(slot.name, Vars());
  size_t slot = 0;
  for (const Var& input : inputs) {
    if (slot == slots.size()) {
      if (!input.empty()) node.status.Update(Unimplemented(inputs.size(), " inputs"));
      continue;
    }
    slots[slot].second.push_back(input);
    if (!schema.inputs()[slot].is(kDuplicable)) ++slot;
  }
  return slots;
}

template <typename T>
Tensor FilledTensor(NodeState& node, const TensorType& type, const std::vector<T>& elements,
                    void (*store)(DType, void*, int64_t, T)) {
  node.status.Update(Validate(type));
  if (node.status.ok() && elements.size() != 1 && std::ssize(elements) != type.elements()) {
    node.status = InvalidArgument(elements.size(), " values cannot fill ", ToString(type));
  }
  if (!node.status.ok()) return {};
  const absl::StatusOr<Tensor> tensor = Tensor::Allocate(type, node.allocator, "a constant");
  node.status = tensor.status();
  if (!tensor.ok()) return {};
  for (int64_t i = 0; i < type.elements(); ++i) {
    store(type.dtype, tensor->data(), i, elements[elements.size() == 1 ? 0 : i]);
  }
  return *tensor;
}

}  // namespace

const std::string& OnnxNode::type() const { return state_.type; }
int OnnxNode::opset() const { return state_.opset; }

bool OnnxNode::HasAttr(std::string_view name) const {
  return state_.attrs.Find(name) != nullptr || state_.tensors.contains(name);
}

int64_t OnnxNode::Int(std::string_view name, std::optional<int64_t> fallback) {
  return Read(state_, name, fallback);
}

bool OnnxNode::Bool(std::string_view name, std::optional<bool> fallback) {
  return Read<int64_t>(state_, name, fallback) != 0;
}

double OnnxNode::Float(std::string_view name, std::optional<double> fallback) {
  return Read(state_, name, fallback);
}

std::string OnnxNode::String(std::string_view name) { return Read<std::string>(state_, name, {}); }

std::string OnnxNode::String(std::string_view name, std::string fallback) {
  return Read<std::string>(state_, name, std::move(fallback));
}

Ints OnnxNode::IntList(std::string_view name) { return Read<Ints>(state_, name, {}); }

Ints OnnxNode::IntList(std::string_view name, Ints fallback) {
  return Read<Ints>(state_, name, std::move(fallback));
}

Floats OnnxNode::FloatList(std::string_view name) { return Read<Floats>(state_, name, {}); }

Floats OnnxNode::FloatList(std::string_view name, Floats fallback) {
  return Read<Floats>(state_, name, std::move(fallback));
}

Strings OnnxNode::StringList(std::string_view name, Strings fallback) {
  return Read<Strings>(state_, name, std::move(fallback));
}

Tensor OnnxNode::TensorAttr(std::string_view name) {
  const auto found = state_.tensors.find(name);
  if (found == state_.tensors.end()) return {};
  Ignore({name});
  return found->second;
}

DType OnnxNode::DTypeAttr(std::string_view name, std::optional<DType> fallback) {
  if (fallback && !HasAttr(name)) return *fallback;
  const int64_t number = Int(name);
  const std::optional<DType> dtype = DTypeFromOnnx(number);
  if (!dtype) state_.status.Update(Unimplemented("dtype ", OnnxDTypeName(number)));
  return dtype.value_or(DType::kFloat32);
}

void OnnxNode::Ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) state_.unread_attrs.erase(std::string(name));
}

size_t OnnxNode::input_count() const { return state_.inputs.size(); }

bool OnnxNode::HasInput(size_t index) const {
  return index < input_count() && !state_.inputs[index].empty();
}

Var OnnxNode::Input(size_t index) {
  if (!HasInput(index)) state_.status.Update(InvalidArgument("input ", index, " is missing"));
  return OptionalInput(index);
}

Var OnnxNode::OptionalInput(size_t index) {
  state_.read_inputs.insert(index);
  return HasInput(index) ? state_.inputs[index] : Var();
}

Vars OnnxNode::Inputs() {
  Vars inputs;
  for (size_t i = 0; i < std::max<size_t>(input_count(), 1); ++i) inputs.push_back(Input(i));
  return inputs;
}

Var OnnxNode::AttrOrInput(std::string_view name, size_t index) {
  const Attribute* value = state_.attrs.Find(name);
  if (value == nullptr) return OptionalInput(index);
  if (TypeOf(*value) == AttrType::kInt) return Int64Scalar(Int(name));
  if (TypeOf(*value) == AttrType::kFloat) return Scalar(Float(name));
  if (TypeOf(*value) != AttrType::kFloats) return Int64List(IntList(name));
  const Floats values = FloatList(name);
  return Constant({DType::kFloat32, {std::ssize(values)}}, values);
}

std::optional<DType> OnnxNode::KnownDType(const Var& var) { return state_.graph.KnownDType(var); }

std::optional<Shape> OnnxNode::KnownShape(const Var& var) { return state_.graph.KnownShape(var); }

bool OnnxNode::IsModelInput(const Var& var) const { return state_.graph.IsModelInput(var); }

bool OnnxNode::IsConstant(const Var& var) const { return state_.graph.IsConstant(var); }

std::optional<Dequantized> OnnxNode::FindDequantized(const Var& var) const {
  return state_.graph.FindDequantized(var);
}

Var OnnxNode::Emit(std::string_view op, const Vars& inputs, const Attributes& attrs,
                   const TensorAttrs& tensor_attrs) {
  const OpSchema* schema = FindOp(state_, op);
  if (schema == nullptr) return {};
  return EmitNamed(op, AssignSlots(state_, *schema, inputs), {schema->outputs().at(0).name}, attrs,
                   tensor_attrs)[0];
}

Vars OnnxNode::EmitAll(std::string_view op, const Vars& inputs, const Attributes& attrs,
                       const TensorAttrs& tensor_attrs, size_t pieces) {
  constexpr size_t kMoreSlotsThanAnyOp = 16;
  const OpSchema* schema = FindOp(state_, op);
  if (schema == nullptr) return Vars(pieces + kMoreSlotsThanAnyOp);
  std::vector<std::string_view> outputs;
  for (const SlotSpec& slot : schema->outputs()) {
    if (slot.is(kIntermediate)) continue;
    outputs.insert(outputs.end(), slot.is(kDuplicable) ? pieces : 1, slot.name);
  }
  return EmitNamed(op, AssignSlots(state_, *schema, inputs), outputs, attrs, tensor_attrs);
}

Vars OnnxNode::EmitNamed(std::string_view op, const NamedSlots& inputs,
                         const std::vector<std::string_view>& outputs, const Attributes& attrs,
                         const TensorAttrs& tensor_attrs) {
  const OpSchema* schema = FindOp(state_, op);
  if (schema == nullptr) return Vars(outputs.size());
  OpSpec spec{.type = std::string(op), .inputs = inputs, .attrs = attrs};
  for (auto& [slot, vars] : spec.inputs) std::erase(vars, Var());
  for (const auto& [name, var] : tensor_attrs) {
    if (!var.empty()) spec.tensor_attrs.emplace_back(name, Vars{var});
  }
  std::map<std::string, Vars> named;
  Vars results;
  for (const std::string_view slot : outputs) {
    named[std::string(slot)].push_back(results.emplace_back(state_.graph.NewName()));
  }
  for (const SlotSpec& slot : schema->outputs()) {
    if (slot.is(kOptional) || named.contains(slot.name)) continue;
    named[slot.name] = {state_.graph.NewName()};
  }
  spec.outputs.assign(named.begin(), named.end());
  state_.emitted.push_back(std::move(spec));
  return results;
}

Var OnnxNode::Constant(Tensor tensor) {
  if (!tensor) state_.status.Update(InvalidArgument("a tensor that it needs is missing"));
  return state_.constants.emplace_back(state_.graph.NewName(), std::move(tensor)).first;
}

Var OnnxNode::Constant(const TensorType& type, const Floats& elements) {
  return Constant(FilledTensor(state_, type, elements, StoreFloat));
}

Var OnnxNode::IntConstant(const TensorType& type, const Ints& elements) {
  return Constant(FilledTensor(state_, type, elements, StoreInt));
}

Var OnnxNode::Scalar(double value, DType dtype) { return Constant({dtype}, {value}); }
Var OnnxNode::Int64Scalar(int64_t value) { return IntConstant({DType::kInt64}, {value}); }

Var OnnxNode::Int64List(const Ints& values) {
  return IntConstant({DType::kInt64, {std::ssize(values)}}, values);
}

Var OnnxNode::ScalarLike(double value, const Var& like) {
  return Emit("scalar_like", {like}, {{"value", value}});
}

Var OnnxNode::Cast(const Var& var, DType dtype) {
  return Emit("cast", {var}, {{"out_dtype", PaddleNumber(dtype)}});
}

// Going through a scalar tells the planner that the result does not depend on `like`'s elements.
Var OnnxNode::CastLike(const Var& var, const Var& like) {
  return Emit("cast_like", {var, ScalarLike(0, like)});
}

Var OnnxNode::ShapeOf(const Var& var) {
  return Emit("shape", {var}, {{"dtype", PaddleNumber(DType::kInt64)}});
}

Var OnnxNode::Reshape(const Var& var, const Ints& shape) {
  return Emit("reshape2", {var}, {{"shape", shape}});
}

Var OnnxNode::Add(const Var& x, const Var& y) {
  return y.empty() ? x : Emit("elementwise_add", {x, y});
}

Var OnnxNode::Mul(const Var& x, const Var& y) { return Emit("elementwise_mul", {x, y}); }

size_t OnnxNode::output_count() const { return state_.outputs.size(); }

bool OnnxNode::HasOutput(size_t index) const {
  return index < output_count() && !state_.outputs[index].empty();
}

void OnnxNode::SetOutput(size_t index, const Var& var) {
  if (HasOutput(index) && !var.empty()) state_.results[index] = var;
}

absl::Status OnnxNode::Return(const Var& var) { return ReturnAll({var}); }

absl::Status OnnxNode::ReturnAll(const Vars& vars) {
  for (size_t i = 0; i < vars.size(); ++i) SetOutput(i, vars[i]);
  return absl::OkStatus();
}

absl::Status OnnxNode::Expand() {
  state_.expand = true;
  return absl::OkStatus();
}

Converter Rename(std::string op, Attributes fixed, std::map<std::string, std::string> renamed) {
  return
      [op = std::move(op), fixed = std::move(fixed), renamed = std::move(renamed)](OnnxNode& node) {
        Attributes attrs = fixed;
        for (const auto& [theirs, ours] : renamed) {
          if (const Attribute* value = node.FindAttr(theirs)) attrs.Set(ours, *value);
        }
        Vars inputs;
        for (size_t i = 0; i < node.input_count(); ++i) inputs.push_back(node.OptionalInput(i));
        return node.Return(node.Emit(op, inputs, attrs));
      };
}

const Attribute* OnnxNode::FindAttr(std::string_view name) {
  Ignore({name});
  const Attribute* given = state_.attrs.Find(name);
  return given != nullptr ? given : state_.defaults.Find(name);
}

}  // namespace opserve::onnx_import
