#ifndef OPSERVE_CORE_COMPILER_PLAN_SELECTION_H_
#define OPSERVE_CORE_COMPILER_PLAN_SELECTION_H_

#include "absl/functional/function_ref.h"
#include "core/compiler/kernel_assignment.h"
#include "core/compiler/plan.h"
#include "core/compiler/reorder_times.h"

namespace opserve {

using BuildPlanFn =
    absl::FunctionRef<absl::StatusOr<Plan>(const KernelAssignment&, const CompileContext&)>;

// Times the whole plan of `assignment` against two alternatives, the default tactics and a single
// layout throughout, and replaces `assignment` by the fastest. The times go into the autotune
// cache. This is needed because the times of single steps do not add up exactly: each step leaves
// its output in some core's cache, and noise can distort a short measurement.
absl::Status SelectFastestPlan(const TypedGraph& graph, const ReorderTimes& reorders,
                               BuildPlanFn build, const CompileContext& context,
                               KernelAssignment& assignment);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_SELECTION_H_
