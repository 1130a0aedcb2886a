#ifndef OPSERVE_CORE_COMPILER_PASSES_FOLD_INTO_WEIGHTS_H_
#define OPSERVE_CORE_COMPILER_PASSES_FOLD_INTO_WEIGHTS_H_

#include "core/base/status.h"
#include "core/compiler/passes/simplify.h"

namespace opserve {

// Moves constant per-channel factors and offsets that follow a convolution, batch norm among them,
// into its constant filter and bias.
absl::Status FoldIntoWeights(TypedGraph& graph, const SimplifyContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_FOLD_INTO_WEIGHTS_H_
