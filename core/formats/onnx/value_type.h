#ifndef OPSERVE_CORE_FORMATS_ONNX_VALUE_TYPE_H_
#define OPSERVE_CORE_FORMATS_ONNX_VALUE_TYPE_H_

#include <optional>
#include <span>

#include "core/tensor/shape.h"
#include "onnx/onnx_pb.h"

namespace onnx {
class OpSchema;
}  // namespace onnx

// What the importer knows of a variable's type. libonnx's own inference is not used, because a
// malformed model can make it crash or hang.

namespace opserve::onnx_import {

struct ValueType {
  int dtype = onnx::TensorProto::UNDEFINED;
  std::optional<Shape> shape;
};

// With -1 for a dimension that is not a number.
Shape ToShape(const onnx::TensorShapeProto& shape);

// The same for a graph's input, where exporters also write 0 for a size that is free.
Shape ToInputShape(const onnx::TensorShapeProto& shape);

ValueType ToValueType(const onnx::TypeProto& type);
onnx::TypeProto ToTypeProto(const ValueType& type);

// The dtype follows from the op's signature. The shape is known only after a cast or a copy.
ValueType InferOutputType(const onnx::NodeProto& node, const onnx::OpSchema& schema, size_t output,
                          std::span<const ValueType> inputs);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_VALUE_TYPE_H_
