#ifndef OPSERVE_CORE_COMPILER_COMPILER_H_
#define OPSERVE_CORE_COMPILER_COMPILER_H_

#include <atomic>
#include <span>

#include "core/compiler/kernel_chooser.h"
#include "core/compiler/model.h"
#include "core/compiler/plan.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Counts the tunable ops of a plan that have been looked up or measured. Thread-safe.
struct Progress {
  std::atomic<int> done = 0;
  std::atomic<int> total = 0;
};

// The first stage of compilation. Specializes a segment for the types of `inputs`, then folds
// constants, rewrites and fuses ops, and applies the precision.
absl::StatusOr<TypedGraph> Optimize(const Model& model, const Segment& segment,
                                    std::span<const TypedValue> inputs,
                                    const CompileContext& context);

// The second stage. Chooses tactics and layouts, prepares the kernels and lays out the memory.
absl::StatusOr<Plan> Compile(const Model& model, TypedGraph graph, const CompileContext& context,
                             Progress& progress);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_COMPILER_H_
