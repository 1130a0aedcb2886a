#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {

void RegisterLayerConverters(ConverterTable& /*table*/) {}

}  // namespace opserve::onnx_import
