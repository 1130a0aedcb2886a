#ifndef OPSERVE_CORE_FORMATS_ONNX_SUMMARY_H_
#define OPSERVE_CORE_FORMATS_ONNX_SUMMARY_H_

#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/formats/model_summary.h"

namespace opserve {

absl::StatusOr<ModelSummary> SummarizeOnnx(const ModelFile& file);

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_ONNX_SUMMARY_H_
