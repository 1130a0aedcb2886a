#include "core/formats/onnx/scope.h"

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
