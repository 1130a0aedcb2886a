#ifndef OPSERVE_CORE_COMPILER_PASSES_FUSE_EPILOGUES_H_
#define OPSERVE_CORE_COMPILER_PASSES_FUSE_EPILOGUES_H_

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Appends pointwise ops to the epilogue of the op before them, as far as `can_fuse` allows.
absl::Status FuseEpilogues(TypedGraph& graph, absl::FunctionRef<bool(const Problem&)> can_fuse);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_FUSE_EPILOGUES_H_
