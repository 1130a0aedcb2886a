#ifndef OPSERVE_CORE_COMPILER_BLOCK_CHOICE_H_
#define OPSERVE_CORE_COMPILER_BLOCK_CHOICE_H_

#include <vector>

#include "core/compiler/kernel_chooser.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Replaces a chain of convolutions by one fused block where the block is faster. `choices` has one
// element for each of the graph's nodes, and is updated with them.
absl::Status ChooseBlocks(TypedGraph& graph, std::vector<KernelChoices>& choices,
                          const CompileContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_BLOCK_CHOICE_H_
