#ifndef OPSERVE_CORE_OPS_REORDER_H_
#define OPSERVE_CORE_OPS_REORDER_H_

#include "core/graph/problem.h"

namespace opserve {

// The step that moves a tensor from one layout to another. Planning inserts it; graphs cannot.
const OpSchema& ReorderSchema();
Problem ReorderProblem(const TensorType& from, Layout to);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_REORDER_H_
