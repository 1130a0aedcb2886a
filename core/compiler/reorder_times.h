#ifndef OPSERVE_CORE_COMPILER_REORDER_TIMES_H_
#define OPSERVE_CORE_COMPILER_REORDER_TIMES_H_

#include <map>

#include "core/compiler/layout_choice.h"

namespace opserve {

// Chooses the kernel of a reorder, and adds it to the graph's ops.
absl::StatusOr<const BoundOp*> AddReorderOp(const Reorder& reorder, BoundGraph& graph,
                                            const CompileContext& context);

// Chooses layouts using the measured times of reorders. It looks up only the reorders that a choice
// would use and estimates the rest, so few need measuring, and the same cache always gives the same
// choice. Not thread-safe.
class ReorderTimes {
 public:
  ReorderTimes(BoundGraph& graph, const CompileContext& context)
      : graph_(graph), context_(context) {}

  LayoutChoice Choose();

  // The measured time, or else an estimate.
  double Seconds(const Reorder& reorder) const;

 private:
  double LookUp(const Reorder& reorder);
  double Estimate(const Reorder& reorder) const;

  BoundGraph& graph_;
  const CompileContext& context_;
  std::map<Reorder, double> seconds_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_REORDER_TIMES_H_
