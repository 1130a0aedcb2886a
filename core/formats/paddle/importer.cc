#include "core/formats/paddle/importer.h"

#include "absl/strings/match.h"
#include "core/formats/git_lfs.h"
#include "core/formats/paddle/legacy_program.h"
#include "core/formats/paddle/pir_program.h"

namespace opserve {
namespace {

absl::Status CheckKind(const ModelFile& file) {
  ABSL_RETURN_IF_ERROR(CheckNoLfsPointer({&file, 1}));
  if (file.bytes.starts_with('\x80') || file.bytes.starts_with("PK\x03\x04") ||
      absl::EndsWithIgnoreCase(file.name, ".safetensors")) {
    return InvalidArgument(
        Quote(file.name),
        " is a training checkpoint; export the model with paddle.jit.save or torch.onnx.export");
  }
  return absl::OkStatus();
}

}  // namespace

bool IsPir(const ModelFile& program) {
  return program.bytes.starts_with('{') || absl::EndsWithIgnoreCase(program.name, ".json");
}

absl::StatusOr<Graph> ImportPaddle(std::span<const ModelFile> files, const Strings& fetch,
                                   const OpRegistry& ops, HostAllocator& allocator) {
  if (files.empty()) return InvalidArgument("a model has at least one file");
  for (const ModelFile& file : files) ABSL_RETURN_IF_ERROR(CheckKind(file));
  return (IsPir(files[0]) ? paddle::ImportPir : paddle::ImportLegacy)(files, fetch, ops, allocator);
}

absl::StatusOr<ModelSummary> SummarizePaddle(const ModelFile& program) {
  ABSL_RETURN_IF_ERROR(CheckKind(program));
  return IsPir(program) ? paddle::SummarizePir(program) : paddle::SummarizeLegacy(program);
}

}  // namespace opserve
