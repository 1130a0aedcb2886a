#ifndef OPSERVE_CORE_COMPILER_PLAN_SELECTION_H_
#define OPSERVE_CORE_COMPILER_PLAN_SELECTION_H_

#include <optional>
#include <string>
#include <vector>

#include "core/compiler/reorder_times.h"

namespace opserve {

// The tactic and layouts that each node of a graph gets. PlanBuilder makes a plan from it.
struct KernelAssignment {
  std::vector<BoundNode> nodes;
  LayoutChoice layouts;
};

// Whole plans that compete with each other, in a cache entry of the family "plan". This is needed
// because the times of single steps do not add up exactly: each step leaves its output in some
// core's cache, and noise can distort a short measurement.
struct PlanAlternatives {
  std::string text;  // The key of the entry.
  std::vector<KernelAssignment> assignments;
  std::vector<CandidateKey> keys;
  CacheLookup lookup;
  double default_seconds = 0;  // These are 0 unless the plans have been timed.
  double chosen_seconds = 0;
};

// Looks up the time of `assignment` as a whole and of two alternatives, the default tactics and a
// single layout throughout, and replaces it by the fastest. Returns nothing if the plan is not one
// that is timed as a whole.
absl::StatusOr<std::optional<PlanAlternatives>> SelectFastestPlan(BoundGraph& graph,
                                                                  const ReorderTimes& reorders,
                                                                  const CompileContext& context,
                                                                  KernelAssignment& assignment);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_SELECTION_H_
