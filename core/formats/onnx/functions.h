#ifndef OPSERVE_CORE_FORMATS_ONNX_FUNCTIONS_H_
#define OPSERVE_CORE_FORMATS_ONNX_FUNCTIONS_H_

#include <string>

#include "core/formats/onnx/scope.h"
#include "onnx/onnx_pb.h"

namespace opserve::onnx_import {

// Returns the function by which ONNX defines the op of `node`. If there is none, the result is
// UNIMPLEMENTED with an empty message.
absl::StatusOr<onnx::FunctionProto> FunctionOf(const onnx::NodeProto& node,
                                               const onnx::OpSchema& schema, int opset,
                                               Scope& scope);

// Inlines `function`: returns a graph of its nodes, with the variables and attributes of `call` in
// place of its parameters, and `prefix` before the names of its local variables. The size of each
// substitution is subtracted from `bytes_left`. If that goes below 0, the graph is incomplete.
onnx::GraphProto Instantiate(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                             const std::string& prefix, int64_t& bytes_left);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_FUNCTIONS_H_
