#ifndef OPSERVE_CORE_FORMATS_PADDLE_IMPORTER_H_
#define OPSERVE_CORE_FORMATS_PADDLE_IMPORTER_H_

#include <span>

#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/formats/model_summary.h"
#include "core/graph/graph.h"
#include "core/graph/op_registry.h"

namespace opserve {

// Whether it is Paddle 3's JSON, and not a protobuf.
bool IsPir(const ModelFile& program);

// Reads a program in either of Paddle's formats and, after it, its weights: in one file, or in a
// file each. A `fetch` that is not empty replaces the model's outputs. UNIMPLEMENTED lists
// everything that is not supported.
absl::StatusOr<Graph> ImportPaddle(std::span<const ModelFile> files, const Strings& fetch,
                                   const OpRegistry& ops, HostAllocator& allocator);

absl::StatusOr<ModelSummary> SummarizePaddle(const ModelFile& program);

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_PADDLE_IMPORTER_H_
