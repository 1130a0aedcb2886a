#ifndef OPSERVE_CORE_COMPILER_COMPILER_H_
#define OPSERVE_CORE_COMPILER_COMPILER_H_

#include <atomic>
#include <span>

#include "core/graph/typed_graph.h"
#include "core/compiler/kernel_chooser.h"
#include "core/compiler/model.h"
#include "core/compiler/plan.h"

namespace opserve {

// How many of a plan's tunable ops have been looked up or measured. Other threads may read it.
struct Progress {
  std::atomic<int> done = 0;
  std::atomic<int> total = 0;
};

// Binds a segment to `inputs`, as Specialize does, and folds and fuses it.
absl::StatusOr<TypedGraph> Optimize(const Model& model, const Segment& segment,
                                    std::span<const TypedValue> inputs, const PlanContext& context);

// Chooses tactics and layouts, prepares the kernels and lays out the memory.
absl::StatusOr<Plan> Compile(const Model& model, TypedGraph graph, const PlanContext& context,
                             Progress& progress);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_COMPILER_H_
