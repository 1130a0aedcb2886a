#include "core/formats/onnx/value_type.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "onnx/defs/schema.h"

namespace opserve::onnx_import {
namespace {

using onnx::TensorProto;
using Parameter = onnx::OpSchema::FormalParameter;

// The last parameter stands for any after it.
const Parameter& ParameterAt(const std::vector<Parameter>& parameters, size_t index) {
  return parameters[std::min(index, parameters.size() - 1)];
}

// `name` is such as "tensor(int64)".
int DTypeByName(std::string_view name) {
  TensorProto::DataType dtype = TensorProto::UNDEFINED;
  name = absl::StripSuffix(absl::StripPrefix(name, "tensor("), ")");
  const bool known = TensorProto::DataType_Parse(absl::AsciiStrToUpper(name), &dtype);
  return known ? dtype : TensorProto::UNDEFINED;
}

int DTypeBySignature(const onnx::OpSchema& schema, size_t output,
                     std::span<const ValueType> inputs) {
  const Parameter& result = ParameterAt(schema.outputs(), output);
  if (result.GetTypes().size() == 1) return DTypeByName(**result.GetTypes().begin());
  for (size_t i = 0; i < inputs.size() && !schema.inputs().empty(); ++i) {
    if (inputs[i].dtype != TensorProto::UNDEFINED &&
        ParameterAt(schema.inputs(), i).GetTypeStr() == result.GetTypeStr()) {
      return inputs[i].dtype;
    }
  }
  return TensorProto::UNDEFINED;
}

int DTypeByAttribute(const onnx::NodeProto& node) {
  for (const onnx::AttributeProto& attr : node.attribute()) {
    if (attr.name() == "value") return attr.t().data_type();
    if (attr.name() == "to" || attr.name() == "dtype" || attr.name() == "output_dtype") {
      return static_cast<int>(attr.i());
    }
  }
  return TensorProto::UNDEFINED;
}

int DefaultDType(const std::string& op, size_t output, std::span<const ValueType> inputs) {
  if (op == "ConstantOfShape" || (op == "LayerNormalization" && output > 0)) {
    return TensorProto::FLOAT;
  }
  if (op == "QuantizeLinear" && inputs.size() < 3) return TensorProto::UINT8;
  if (op == "DequantizeLinear" && inputs.size() > 1) return inputs[1].dtype;
  return op == "EyeLike" && !inputs.empty() ? inputs[0].dtype : int{TensorProto::UNDEFINED};
}

}  // namespace

Shape ToShape(const onnx::TensorShapeProto& shape) {
  Shape dims;
  for (const auto& dim : shape.dim()) {
    dims.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : -1);
  }
  return dims;
}

Shape ToInputShape(const onnx::TensorShapeProto& shape) {
  Shape dims = ToShape(shape);
  std::ranges::replace(dims, 0, -1);
  return dims;
}

ValueType ToValueType(const onnx::TypeProto& type) {
  const onnx::TypeProto::Tensor& tensor = type.tensor_type();
  if (!tensor.has_shape() || std::cmp_greater(tensor.shape().dim_size(), kMaxRank)) {
    return {tensor.elem_type()};
  }
  return {tensor.elem_type(), ToShape(tensor.shape())};
}

onnx::TypeProto ToTypeProto(const ValueType& type) {
  onnx::TypeProto proto;
  if (type.dtype == TensorProto::UNDEFINED) return proto;
  proto.mutable_tensor_type()->set_elem_type(type.dtype);
  if (!type.shape) return proto;
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const int64_t size : *type.shape) {
    onnx::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (size >= 0) dim.set_dim_value(size);
  }
  return proto;
}

ValueType InferOutputType(const onnx::NodeProto& node, const onnx::OpSchema& schema, size_t output,
                          std::span<const ValueType> inputs) {
  const std::string& op = node.op_type();
  ValueType type{DTypeBySignature(schema, output, inputs)};
  if (type.dtype == TensorProto::UNDEFINED) type.dtype = DTypeByAttribute(node);
  if (type.dtype == TensorProto::UNDEFINED) type.dtype = DefaultDType(op, output, inputs);
  if (op == "OptionalGetElement" && !inputs.empty()) return inputs[0];
  if ((op == "Identity" || op == "QuantizeLinear" || op.starts_with("Cast")) && !inputs.empty())
    type.shape = inputs[0].shape;
  return type;
}

}  // namespace opserve::onnx_import
