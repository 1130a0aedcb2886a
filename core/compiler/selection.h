#ifndef OPSERVE_CORE_COMPILER_SELECTION_H_
#define OPSERVE_CORE_COMPILER_SELECTION_H_

#include <optional>
#include <vector>

#include "core/compiler/plan_selection.h"

namespace opserve {

// The kernels and layouts of a compiled graph at one set of sizes.
struct Selection {
  // Every lookup that the choice rests on, including those of ops that lost.
  std::vector<const CacheLookup*> Lookups() const;

  BoundGraph graph;
  KernelAssignment assignment;
  std::optional<PlanAlternatives> alternatives;
};

// The first half of binding; BuildPlan is the second. It reads the autotune cache, and never
// measures. The result depends only on the compiled graph, the sizes, the context and the cache.
// See BoundGraph::Create for `previous`.
absl::StatusOr<Selection> Select(const CompiledGraph& compiled, const Sizes& sizes,
                                 const CompileContext& context, const BoundOps* previous = nullptr);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_SELECTION_H_
