#ifndef OPSERVE_CORE_FORMATS_ONNX_ROTARY_H_
#define OPSERVE_CORE_FORMATS_ONNX_ROTARY_H_

#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {

// ONNX's function for RotaryEmbedding needs the input's rank, which a model need not declare.
absl::Status ConvertRotaryEmbedding(OnnxNode& node);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_ROTARY_H_
