#ifndef OPSERVE_CORE_COMPILER_BLOCK_CHOICE_H_
#define OPSERVE_CORE_COMPILER_BLOCK_CHOICE_H_

#include <vector>

#include "core/graph/typed_graph.h"
#include "core/compiler/kernel_chooser.h"

namespace opserve {

// Replaces chains of convolutions by one block where that takes less time than its parts.
// `choices` are those of the graph's nodes, before and after.
absl::Status ChooseBlocks(TypedGraph& graph, std::vector<Choices>& choices,
                          const PlanContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_BLOCK_CHOICE_H_
