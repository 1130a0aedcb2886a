#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {

void RegisterMathConverters(ConverterTable& /*table*/) {}

}  // namespace opserve::onnx_import
