#ifndef OPSERVE_CORE_COMPILER_BLOCK_CHOICE_H_
#define OPSERVE_CORE_COMPILER_BLOCK_CHOICE_H_

#include "core/compiler/bound_graph.h"

namespace opserve {

// Replaces a chain of convolutions by one fused block where the block is faster.
absl::Status ChooseBlocks(BoundGraph& graph, const CompileContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_BLOCK_CHOICE_H_
