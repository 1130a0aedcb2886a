#include "core/formats/onnx/importer.h"

#include "absl/strings/match.h"
#include "core/formats/onnx/graph_importer.h"
#include "core/formats/onnx/summary.h"
#include "core/formats/onnx/wire.h"

namespace opserve {
namespace {

std::string Damaged(const ModelFile& file) {
  return Quote(file.name) + " is not an ONNX model, or is truncated";
}

absl::Status Parse(const ModelFile& file, onnx::ModelProto& model) {
  const std::string damaged = Damaged(file);
  const absl::StatusOr<std::string> outline = onnx_import::WithoutLargeTensors(file.bytes);
  if (!outline.ok()) {
    return WithContext(outline.status(),
                       absl::IsUnimplemented(outline.status()) ? Quote(file.name) : damaged);
  }
  if (!model.ParseFromString(*outline) || !model.has_graph()) return InvalidArgument(damaged);
  return absl::OkStatus();
}

}  // namespace

bool IsOnnx(std::span<const ModelFile> files) {
  return !files.empty() && absl::EndsWithIgnoreCase(files[0].name, ".onnx");
}

absl::StatusOr<Graph> ImportOnnx(std::span<const ModelFile> files, const Strings& fetch,
                                 const OpRegistry& ops, HostAllocator& allocator) {
  if (files.empty()) return InvalidArgument("the model has no files");
  for (const ModelFile& file : files) {
    if (file.bytes.starts_with("version https://git-lfs")) {
      return InvalidArgument(Quote(file.name), " is a Git LFS pointer; run `git lfs pull`");
    }
  }
  onnx::ModelProto model;
  ABSL_RETURN_IF_ERROR(Parse(files[0], model));
  if (model.opset_import().empty())
    return InvalidArgument(Damaged(files[0]), ": it names no opset");
  const onnx_import::TensorReader tensors(files, allocator);
  return onnx_import::GraphImporter(model, tensors, ops, allocator).Import(fetch);
}

absl::StatusOr<ModelSummary> SummarizeOnnx(const ModelFile& file) {
  onnx::ModelProto model;
  ABSL_RETURN_IF_ERROR(Parse(file, model));
  return onnx_import::Summarize(model.graph());
}

}  // namespace opserve
