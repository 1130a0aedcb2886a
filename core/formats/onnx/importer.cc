#include "core/formats/onnx/importer.h"

#include <utility>

#include "absl/strings/match.h"
#include "core/base/limits.h"
#include "core/formats/git_lfs.h"
#include "core/formats/onnx/graph_importer.h"
#include "core/formats/onnx/summary.h"
#include "core/formats/onnx/wire.h"
#include "google/protobuf/io/coded_stream.h"

namespace opserve {
namespace {

std::string ParseErrorText(const ModelFile& file) {
  return Quote(file.name) + " is not an ONNX model, or is truncated";
}

absl::Status Parse(const ModelFile& file, onnx::ModelProto& model) {
  const std::string damaged = ParseErrorText(file);
  const absl::StatusOr<std::string> stripped = onnx_import::WithoutLargeTensors(file.bytes);
  if (!stripped.ok()) {
    return WithContext(stripped.status(),
                       absl::IsInvalidArgument(stripped.status()) ? damaged : Quote(file.name));
  }
  if (!std::in_range<int>(stripped->size())) return InvalidArgument(damaged);
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(stripped->data()),
                                                static_cast<int>(stripped->size()));
  stream.SetRecursionLimit(3 * GetLimits().nesting + 100);
  if (!model.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() ||
      !model.has_graph()) {
    return InvalidArgument(damaged);
  }
  return absl::OkStatus();
}

}  // namespace

bool IsOnnx(std::span<const ModelFile> files) {
  return !files.empty() && absl::EndsWithIgnoreCase(files[0].name, ".onnx");
}

absl::StatusOr<Graph> ImportOnnx(std::span<const ModelFile> files, const Strings& fetch,
                                 const OpRegistry& ops, HostAllocator& allocator) {
  if (files.empty()) return InvalidArgument("the model has no files");
  ABSL_RETURN_IF_ERROR(CheckNoLfsPointer(files));
  onnx::ModelProto model;
  ABSL_RETURN_IF_ERROR(Parse(files[0], model));
  if (model.opset_import().empty())
    return InvalidArgument(ParseErrorText(files[0]), ": it names no opset");
  const onnx_import::TensorReader tensors(files, allocator);
  return onnx_import::GraphImporter(model, tensors, ops, allocator).Import(fetch);
}

absl::StatusOr<ModelSummary> SummarizeOnnx(const ModelFile& file) {
  ABSL_RETURN_IF_ERROR(CheckNoLfsPointer({&file, 1}));
  onnx::ModelProto model;
  ABSL_RETURN_IF_ERROR(Parse(file, model));
  ABSL_ASSIGN_OR_RETURN(ModelSummary summary, onnx_import::Summarize(model.graph()));
  summary.metadata = {model.producer_name(), model.graph().name(),       model.domain(),
                      model.doc_string(),    model.graph().doc_string(), model.model_version()};
  for (const auto& entry : model.metadata_props())
    summary.metadata.custom[entry.key()] = entry.value();
  return summary;
}

}  // namespace opserve
