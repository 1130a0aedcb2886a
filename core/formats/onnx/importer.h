#ifndef OPSERVE_CORE_FORMATS_ONNX_IMPORTER_H_
#define OPSERVE_CORE_FORMATS_ONNX_IMPORTER_H_

#include <span>
#include <string_view>

#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/formats/model_summary.h"
#include "core/graph/graph.h"
#include "core/graph/op_registry.h"

namespace opserve {

// Whether the first file's name ends in ".onnx".
bool IsOnnx(std::span<const ModelFile> files);

// Reads a .onnx file and, after it, the files of its external data. A `fetch` that is not empty
// replaces the model's outputs. UNIMPLEMENTED lists everything that is not supported.
absl::StatusOr<Graph> ImportOnnx(std::span<const ModelFile> files, const Strings& fetch,
                                 const OpRegistry& ops, HostAllocator& allocator);

absl::StatusOr<ModelSummary> SummarizeOnnx(const ModelFile& file);

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_ONNX_IMPORTER_H_
