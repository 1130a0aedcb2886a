#ifndef OPSERVE_SERVER_MODELS_MODEL_SOURCE_H_
#define OPSERVE_SERVER_MODELS_MODEL_SOURCE_H_

#include <memory>
#include <string>
#include <vector>

#include "core/compiler/model.h"
#include "core/formats/paddle/importer.h"
#include "core/kernel/platform.h"
#include "opserve/v1/opserve.pb.h"

namespace opserve {

struct ModelSummary;

// A model as a client sent it: OpDescs with constants, or files.
struct ModelSource {
  // A hash of exactly what determines the model's results. Here and below, `strict_shapes` says
  // whether feeds must match an ONNX file's input shapes. The shapes of other formats are only
  // hints.
  std::string Handle(bool strict_shapes = true) const;

  absl::StatusOr<std::shared_ptr<const Model>> Import(std::string handle, const Platform& platform,
                                                      bool strict_shapes = true) const;
  // Computes the handle and imports in parallel, on two threads.
  absl::StatusOr<std::shared_ptr<const Model>> HashAndImport(const Platform& platform,
                                                             bool strict_shapes) const;

  // Null if it has no files.
  absl::StatusOr<std::shared_ptr<const ModelSummary>> Summarize(const Platform& platform) const;

  const v1::Graph& graph;  // Its constants are ignored, because `constants` holds them.
  NamedTensors constants;
  std::vector<ModelFile> files;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_MODEL_SOURCE_H_
