#ifndef OPSERVE_CORE_FORMATS_ONNX_FUNCTIONS_H_
#define OPSERVE_CORE_FORMATS_ONNX_FUNCTIONS_H_

#include <string>

#include "core/formats/onnx/scope.h"
#include "onnx/onnx_pb.h"

namespace opserve::onnx_import {

// The function by which ONNX defines the op of `node`. UNIMPLEMENTED, without a message, if none.
absl::StatusOr<onnx::FunctionProto> FunctionOf(const onnx::NodeProto& node,
                                               const onnx::OpSchema& schema, int opset,
                                               Scope& scope);

// Returns a graph of the nodes of `function`, with the variables and attributes of `call` in place
// of its parameters, and `prefix` before the names of its own variables. What it puts in is
// taken from `bytes_left`, and the graph is incomplete if that ends below 0.
onnx::GraphProto Instantiate(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                             const std::string& prefix, int64_t& bytes_left);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_FUNCTIONS_H_
