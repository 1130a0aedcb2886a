#ifndef OPSERVE_CORE_FORMATS_PADDLE_PIR_PROGRAM_H_
#define OPSERVE_CORE_FORMATS_PADDLE_PIR_PROGRAM_H_

#include <span>

#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/formats/model_summary.h"
#include "core/graph/graph.h"
#include "core/graph/op_registry.h"

// Imports Paddle 3's inference.json. Its values are numbered, so variables get names like "%12".

namespace opserve::paddle {

absl::StatusOr<Graph> ImportPir(std::span<const ModelFile> files, const Strings& fetch,
                                const OpRegistry& ops, HostAllocator& allocator);

absl::StatusOr<ModelSummary> SummarizePir(const ModelFile& file);

}  // namespace opserve::paddle

#endif  // OPSERVE_CORE_FORMATS_PADDLE_PIR_PROGRAM_H_
