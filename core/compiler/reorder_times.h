#ifndef OPSERVE_CORE_COMPILER_REORDER_TIMES_H_
#define OPSERVE_CORE_COMPILER_REORDER_TIMES_H_

#include <map>
#include <string>

#include "core/compiler/kernel_chooser.h"
#include "core/compiler/layout_choice.h"

namespace opserve {

Problem ProblemOf(const Reorder& reorder, const TypedGraph& graph);

// Chooses layouts by the measured times of reorders. Only those that a choice would use are
// measured. The rest are estimated, so that one cache always leads to the same choice.
class ReorderTimes {
 public:
  ReorderTimes(const TypedGraph& graph, const PlanContext& context)
      : graph_(graph), context_(context) {}

  absl::StatusOr<LayoutChoice> Choose(std::span<const std::vector<LayoutOption>> options);

  // As far as it is known.
  double Seconds(const Reorder& reorder) const;

  // As ChooseKernels, for the plan that will serve. The first step to use a measurement that was
  // made here counts as its miss.
  absl::StatusOr<Choices> TakeKernels(const Problem& problem);

 private:
  struct Known {
    double seconds;
    LookupOutcome outcome;
  };

  absl::StatusOr<Known> Measure(const Problem& problem, double estimate) const;
  double Estimate(const Reorder& reorder) const;

  const TypedGraph& graph_;
  const PlanContext& context_;
  std::map<std::string, Known> known_;  // By problem.
  std::map<Reorder, double> seconds_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_REORDER_TIMES_H_
