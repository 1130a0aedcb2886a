#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {

void RegisterDetectionConverters(ConverterTable& /*table*/) {}

}  // namespace opserve::onnx_import
