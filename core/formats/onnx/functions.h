#ifndef OPSERVE_CORE_FORMATS_ONNX_FUNCTIONS_H_
#define OPSERVE_CORE_FORMATS_ONNX_FUNCTIONS_H_

#include <string>

#include "onnx/onnx_pb.h"

namespace opserve::onnx_import {

// Returns a graph of the nodes of `function`, with the variables and attributes of `call` in place
// of its parameters, and `prefix` before the names of its own variables.
onnx::GraphProto Instantiate(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                             const std::string& prefix);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_FUNCTIONS_H_
