#ifndef OPSERVE_CORE_FORMATS_ONNX_QUANTIZATION_H_
#define OPSERVE_CORE_FORMATS_ONNX_QUANTIZATION_H_

#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {

void RegisterQuantizationConverters(ConverterTable& table);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_QUANTIZATION_H_
