#ifndef OPSERVE_CORE_FORMATS_ONNX_ROTARY_H_
#define OPSERVE_CORE_FORMATS_ONNX_ROTARY_H_

#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {

// ONNX's function for RotaryEmbedding needs the input's rank, which a model need not declare.
absl::Status ConvertRotaryEmbedding(OnnxNode& node);
absl::Status ConvertMicrosoftRotaryEmbedding(OnnxNode& node);

// Turns as much of each head of `x`, a [batch, positions, heads, depth], as the `tables` of cosines
// and sines are wide for.
Var RotateLeading(OnnxNode& node, const Var& x, const Vars& tables, const Var& positions,
                  bool interleaved);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_ROTARY_H_
