#include "core/formats/onnx/scope.h"

#include <algorithm>

#include "core/base/text.h"

namespace opserve::onnx_import {

absl::Status Scope::Define(const Var& name) {
  ABSL_RETURN_IF_ERROR(CheckUtf8(name));
  if (name.empty()) return InvalidArgument("a variable has an empty name");
  if (variables_.insert(name).second) return absl::OkStatus();
  return InvalidArgument(Quote(name), " is defined twice");
}

absl::Status Scope::DefineModelInput(const Var& name) {
  model_inputs_.insert(name);
  return Define(name);
}

bool Scope::IsVisible(const Var& name) const {
  return variables_.contains(name) || (outer_ != nullptr && outer_->IsVisible(name));
}

void Scope::Declare(const Var& name, ValueType type) {
  if (name.empty() || type.dtype == onnx::TensorProto::UNDEFINED) return;
  ValueType& known = types_[name];
  known.dtype = type.dtype;
  if (type.shape) known.shape = std::move(type.shape);
}

void Scope::InferOutputs(const onnx::NodeProto& node, const onnx::OpSchema& schema) {
  std::vector<ValueType> inputs;
  for (const Var& input : node.input()) inputs.push_back(TypeOf(input));
  while (!inputs.empty() && node.input(static_cast<int>(inputs.size()) - 1).empty()) {
    inputs.pop_back();
  }
  for (int i = 0; i < node.output_size(); ++i) {
    Declare(node.output(i), InferOutputType(node, schema, i, inputs));
  }
}

void Scope::Record(const NodeState& node) {
  const auto is_constant = [this](const Var& input) { return input.empty() || IsConstant(input); };
  const bool is_conversion = node.type == "QuantizeLinear" || node.type == "Identity";
  if (is_conversion && std::ranges::all_of(node.inputs, is_constant)) {
    computed_constants_.insert(node.outputs.begin(), node.outputs.end());
  }
  if (node.type != "DequantizeLinear" || node.attrs.Find("output_dtype") != nullptr) return;
  Dequantized source{node.inputs[0], node.inputs[1], node.inputs.size() > 2 ? node.inputs[2] : ""};
  if (node.attrs.Find("axis") != nullptr) source.axis = node.attrs.Int("axis");
  if (node.attrs.Find("block_size") != nullptr) source.block_size = node.attrs.Int("block_size");
  if (HasFourBits(source.values)) source.bits = 4;
  dequantized_[node.outputs[0]] = std::move(source);
}

bool Scope::HasFourBits(const Var& name) const {
  if (outer_ != nullptr && !variables_.contains(name)) return outer_->HasFourBits(name);
  return four_bits_.contains(name);
}

bool Scope::IsConstant(const Var& var) const {
  if (outer_ != nullptr && !variables_.contains(var)) return outer_->IsConstant(var);
  return computed_constants_.contains(var) || builder_.FindConstant(var) != nullptr;
}

// An outer graph's is not used, since a body may give the names of its inputs to other variables.
std::optional<Dequantized> Scope::FindDequantized(const Var& var) const {
  const auto found = dequantized_.find(var);
  return found == dequantized_.end() ? std::nullopt : std::optional(found->second);
}

ValueType Scope::TypeOf(const Var& name) const {
  if (outer_ != nullptr && !variables_.contains(name)) return outer_->TypeOf(name);
  if (const Tensor* constant = builder_.FindConstant(name)) {
    return {OnnxNumber(constant->type().dtype), constant->type().shape};
  }
  const auto found = types_.find(name);
  return found == types_.end() ? ValueType() : found->second;
}

Var Scope::NewName() {
  return outer_ != nullptr ? outer_->NewName() : absl::StrCat("onnx#", names_made_++);
}

std::optional<DType> Scope::KnownDType(const Var& var) { return DTypeFromOnnx(TypeOf(var).dtype); }

std::optional<Shape> Scope::KnownShape(const Var& var) { return TypeOf(var).shape; }

bool Scope::IsModelInput(const Var& var) const { return model_inputs_.contains(var); }

}  // namespace opserve::onnx_import
