#ifndef OPSERVE_CORE_COMPILER_PLAN_BUILDER_H_
#define OPSERVE_CORE_COMPILER_PLAN_BUILDER_H_

#include <memory>

#include "core/compiler/plan.h"
#include "core/compiler/plan_selection.h"

namespace opserve {

// Converts an assignment's nodes into steps: prepares their kernels, inserts the reorders and
// transfers that they need, and lays out the memory. It takes over the kernels of `previous`, a
// plan of the same compiled graph, where they are the same.
absl::StatusOr<Plan> BuildPlan(std::shared_ptr<const CompiledGraph> compiled, BoundGraph& graph,
                               const KernelAssignment& assignment, const CompileContext& context,
                               const Plan* previous = nullptr);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_BUILDER_H_
