#ifndef OPSERVE_CORE_COMPILER_SLOW_OPS_H_
#define OPSERVE_CORE_COMPILER_SLOW_OPS_H_

#include "core/compiler/compile_context.h"
#include "core/compiler/model.h"

// Heavy ops that have only a reference kernel, which is some hundred times slower than a fast one.

namespace opserve {

// Whether the problem has enough arithmetic for that to matter.
bool IsHeavy(const Problem& problem);

// Returns their labels without running the model. It takes each free size to be 64, or 1 for a
// batch, and stops at the first shape that depends on data. It finds none if those sizes do not
// suit.
Strings FindSlowOps(const Model& model, const CompileContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_SLOW_OPS_H_
