#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {

void RegisterIndexingConverters(ConverterTable& /*table*/) {}

}  // namespace opserve::onnx_import
