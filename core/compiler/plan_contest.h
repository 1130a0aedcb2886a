#ifndef OPSERVE_CORE_COMPILER_PLAN_CONTEST_H_
#define OPSERVE_CORE_COMPILER_PLAN_CONTEST_H_

#include "absl/functional/function_ref.h"
#include "core/compiler/draft.h"
#include "core/compiler/plan.h"
#include "core/compiler/reorder_times.h"

namespace opserve {

struct PlanQuestion {
  const TypedGraph& graph;
  const ReorderTimes& reorders;
  absl::FunctionRef<absl::StatusOr<Plan>(const Draft&, const PlanContext&)> build;
};

// Steps that are timed one by one do not add up exactly: each leaves its output in some core's
// cache, and a burst of noise can mislead a short measurement. So `draft` is timed whole against
// the default tactics, and against keeping to one layout. The cache remembers the times, and the
// fastest replaces `draft`.
absl::Status ConfirmPlan(const PlanQuestion& question, const PlanContext& context, Draft& draft);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_CONTEST_H_
