#ifndef OPSERVE_CORE_FORMATS_ONNX_SUMMARY_H_
#define OPSERVE_CORE_FORMATS_ONNX_SUMMARY_H_

#include "core/base/status.h"
#include "core/formats/model_summary.h"

namespace onnx {
class GraphProto;
}  // namespace onnx

namespace opserve::onnx_import {

absl::StatusOr<ModelSummary> Summarize(const onnx::GraphProto& graph);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_SUMMARY_H_
