#include "core/formats/onnx/scope.h"

#include <algorithm>
#include <deque>
#include <exception>
#include <unordered_map>

#include "core/formats/opdesc/op_desc.h"
#include "onnx/defs/schema.h"
#include "onnx/shape_inference/implementation.h"

namespace opserve::onnx_import {
namespace {

// libonnx indexes shapes and counts outputs by some attributes without checking their range.
bool IsSafeWithShapes(const onnx::NodeProto& node) {
  constexpr int64_t kLimit = 1 << 20;
  return std::ranges::all_of(node.attribute(), [](const onnx::AttributeProto& attr) {
    return attr.i() >= -kLimit && attr.i() <= kLimit;
  });
}

}  // namespace

absl::Status Scope::Define(const Var& name) {
  ABSL_RETURN_IF_ERROR(CheckText(name));
  if (name.empty()) return InvalidArgument("a variable has an empty name");
  if (variables_.try_emplace(name).second) return absl::OkStatus();
  return InvalidArgument(Quote(name), " is defined twice");
}

bool Scope::Sees(const Var& name) const {
  return variables_.contains(name) || (outer_ != nullptr && outer_->Sees(name));
}

Scope* Scope::Owner(const Var& name) {
  return variables_.contains(name) || outer_ == nullptr ? this : outer_->Owner(name);
}

void Scope::Declare(const onnx::ValueInfoProto& info) {
  if (info.type().tensor_type().elem_type() != 0) types_[info.name()] = info.type();
}

void Scope::Declare(const Var& name, const onnx::TensorProto& value) {
  onnx::TypeProto::Tensor& type = *types_[name].mutable_tensor_type();
  type.set_elem_type(value.data_type());
  type.mutable_shape()->Clear();
  for (const int64_t dim : value.dims()) type.mutable_shape()->add_dim()->set_dim_value(dim);
  if (!value.has_segment() && value.data_location() != onnx::TensorProto::EXTERNAL) {
    variables_.at(name).small_value = &value;
  }
}

void Scope::InferLater(const onnx::NodeProto& node, const onnx::OpSchema& schema) {
  pending_.emplace_back(&node, &schema);
}

onnx::TypeProto* Scope::FindType(const Var& name) {
  Scope& owner = *Owner(name);
  owner.InferPending();
  const auto found = owner.types_.find(name);
  return found == owner.types_.end() ? nullptr : &found->second;
}

void Scope::InferPending() {
  for (const auto& [node, schema] : std::exchange(pending_, {})) Infer(*node, *schema);
}

void Scope::Infer(const onnx::NodeProto& node, const onnx::OpSchema& schema) {
  std::unordered_map<std::string, onnx::TypeProto*> types;
  std::unordered_map<std::string, const onnx::TensorProto*> values;
  for (const Var& input : node.input()) {
    if (input.empty()) continue;
    types[input] = FindType(input);
    if (types[input] == nullptr) return;
    if (const auto* value = Owner(input)->variables_.at(input).small_value) values[input] = value;
  }
  std::deque<onnx::TypeProto> shapeless;
  if (!IsSafeWithShapes(node)) {
    for (auto& [name, type] : types) {
      type = &shapeless.emplace_back(*type);
      type->mutable_tensor_type()->clear_shape();
    }
  }
  onnx::NodeProto copy = node;
  const onnx::ShapeInferenceOptions options;
  onnx::shape_inference::InferenceContextImpl context(copy, types, values, {}, options);
  bool trust_shapes = true;
  try {
    schema.GetTypeAndShapeInferenceFunction()(context);
  } catch (const std::exception&) {
    // The op's own rule will say what is wrong, once it has real shapes.
    trust_shapes = false;
  }
  for (int i = 0; i < node.output_size(); ++i) {
    onnx::TypeProto& inferred = *context.getOutputType(i);
    if (node.output(i).empty() || inferred.tensor_type().elem_type() == 0) continue;
    if (!trust_shapes) inferred.mutable_tensor_type()->clear_shape();
    onnx::TypeProto& known = types_[node.output(i)];
    if (inferred.tensor_type().has_shape() || !known.has_tensor_type()) known = inferred;
  }
}

onnx::TypeProto Scope::TypeOf(const Var& name) {
  const onnx::TypeProto* type = FindType(name);
  return type == nullptr ? onnx::TypeProto() : *type;
}

void Scope::Alias(const Var& name, const Var& source) {
  const Var& earlier = Owner(source)->variables_.at(source).source;
  variables_.at(name).source = earlier.empty() ? source : earlier;
}

Var Scope::NewName() {
  return outer_ != nullptr ? outer_->NewName() : absl::StrCat("onnx#", names_made_++);
}

Tensor Scope::ConstantOf(const Var& var) {
  Scope& owner = *Owner(var);
  const auto found = owner.variables_.find(var);
  if (found == owner.variables_.end()) return {};
  const Var& name = found->second.source.empty() ? var : found->second.source;
  const Tensor* constant = owner.builder_.FindConstant(name);
  // The value is now part of the ops. A body that captures it keeps feeds from replacing it.
  if (constant == nullptr || !owner.builder_.NewBody().FinishBody({name}).ok()) return {};
  return *constant;
}

std::optional<DType> Scope::KnownDType(const Var& var) {
  return DTypeFromOnnx(TypeOf(var).tensor_type().elem_type());
}

std::optional<Shape> Scope::KnownShape(const Var& var) {
  const onnx::TypeProto type = TypeOf(var);
  if (!type.tensor_type().has_shape()) return std::nullopt;
  return ToShape(type.tensor_type().shape());
}

Shape ToShape(const onnx::TensorShapeProto& shape) {
  Shape dims;
  for (const auto& dim : shape.dim()) {
    dims.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : -1);
  }
  return dims;
}

}  // namespace opserve::onnx_import
