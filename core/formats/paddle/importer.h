#ifndef OPSERVE_CORE_FORMATS_PADDLE_IMPORTER_H_
#define OPSERVE_CORE_FORMATS_PADDLE_IMPORTER_H_

#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/graph/graph.h"
#include "core/graph/op_registry.h"

namespace opserve {

// Reads a .pdmodel and, after it, its .pdiparams. A `fetch` that is not empty replaces the model's
// outputs. UNIMPLEMENTED lists everything that is not supported.
absl::StatusOr<Graph> ImportPaddle(std::span<const ModelFile> files, const Strings& fetch,
                                   const OpRegistry& ops, HostAllocator& allocator);

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_PADDLE_IMPORTER_H_
