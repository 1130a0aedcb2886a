#ifndef OPSERVE_CORE_COMPILER_PASSES_SIZE_FOLDING_H_
#define OPSERVE_CORE_COMPILER_PASSES_SIZE_FOLDING_H_

#include "core/graph/typed_graph_builder.h"

namespace opserve {

// Folds the arithmetic that exporters write on shapes, such as taking a shape's second number,
// doubling it and putting it into another list. The results are symbolic, so a reshape to that list
// holds for all sizes. `evaluate` is kept with the expressions, and any thread may call it later.
SizeFolder MakeSizeFolder(Evaluator evaluate, HostAllocator& allocator);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_SIZE_FOLDING_H_
