#ifndef OPSERVE_CORE_FORMATS_ONNX_QUANTIZATION_H_
#define OPSERVE_CORE_FORMATS_ONNX_QUANTIZATION_H_

#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {

void RegisterQuantizationConverters(ConverterTable& table);

// For a Conv, MatMul or Gemm whose inputs were dequantised. These compute its floats from the
// integers themselves, or return an empty name if they cannot.
Var ConvolveQuantized(OnnxNode& node, const Attributes& window);
Var MultiplyQuantized(OnnxNode& node, bool transposed);

// Gives int32 sums the product of two scales. The second may vary along `axis`.
Var ScaleSums(OnnxNode& node, const Var& sums, const Var& x_scale, const Var& w_scale,
              int64_t axis);

// Returns uint8 values, their scale and their zero point.
Vars QuantizeDynamically(OnnxNode& node, const Var& x);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_QUANTIZATION_H_
