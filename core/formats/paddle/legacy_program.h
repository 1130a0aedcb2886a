#ifndef OPSERVE_CORE_FORMATS_PADDLE_LEGACY_PROGRAM_H_
#define OPSERVE_CORE_FORMATS_PADDLE_LEGACY_PROGRAM_H_

#include <span>

#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/formats/model_summary.h"
#include "core/graph/graph.h"
#include "core/graph/op_registry.h"

// Paddle 1 and 2's ProgramDesc: a .pdmodel or a __model__.

namespace opserve::paddle {

absl::StatusOr<Graph> ImportLegacy(std::span<const ModelFile> files, const Strings& fetch,
                                   const OpRegistry& ops, HostAllocator& allocator);

absl::StatusOr<ModelSummary> SummarizeLegacy(const ModelFile& file);

}  // namespace opserve::paddle

#endif  // OPSERVE_CORE_FORMATS_PADDLE_LEGACY_PROGRAM_H_
