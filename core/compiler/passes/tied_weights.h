#ifndef OPSERVE_CORE_COMPILER_PASSES_TIED_WEIGHTS_H_
#define OPSERVE_CORE_COMPILER_PASSES_TIED_WEIGHTS_H_

#include <vector>

#include "core/graph/typed_graph.h"

namespace opserve {

// Returns the tables of embeddings that a product also has as its
// weights. The product's packed copy is then the only one that needs to stay in memory. A
// transposed copy is recognised by a sample, so no result may depend on the answer.
std::vector<Tensor> FindTiedTables(const TypedGraph& graph);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_TIED_WEIGHTS_H_
