#ifndef OPSERVE_CORE_COMPILER_REORDER_TIMES_H_
#define OPSERVE_CORE_COMPILER_REORDER_TIMES_H_

#include <map>
#include <string>

#include "core/compiler/kernel_chooser.h"
#include "core/compiler/layout_choice.h"

namespace opserve {

Problem ProblemOf(const Reorder& reorder, const TypedGraph& graph);

// Chooses layouts using the measured times of reorders. It measures only the reorders that a choice
// would use and estimates the rest, so the same cache always gives the same choice. Not
// thread-safe.
class ReorderTimes {
 public:
  ReorderTimes(const TypedGraph& graph, const CompileContext& context)
      : graph_(graph), context_(context) {}

  absl::StatusOr<LayoutChoice> Choose(std::span<const std::vector<LayoutOption>> options);

  // The measured time, or else an estimate.
  double Seconds(const Reorder& reorder) const;

  // Calls ChooseKernels for a reorder of the plan that will serve requests. If Choose had to
  // measure the reorder, the first step that uses it counts as the cache miss.
  absl::StatusOr<KernelChoices> ChooseForFinalPlan(const Problem& problem);

 private:
  struct Timing {
    double seconds;
    LookupOutcome first_lookup;
  };

  absl::StatusOr<Timing> Measure(const Problem& problem, double estimate) const;
  double Estimate(const Reorder& reorder) const;

  const TypedGraph& graph_;
  const CompileContext& context_;
  std::map<std::string, Timing> by_problem_;  // Keyed by the problem's text.
  std::map<Reorder, double> seconds_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_REORDER_TIMES_H_
