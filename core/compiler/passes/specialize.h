#ifndef OPSERVE_CORE_COMPILER_PASSES_SPECIALIZE_H_
#define OPSERVE_CORE_COMPILER_PASSES_SPECIALIZE_H_

#include <span>

#include "core/base/cancellation.h"
#include "core/compiler/passes/partition.h"
#include "core/graph/typed_graph_builder.h"

namespace opserve {

// Binds a segment to `inputs`, one for each of its own, and runs its shape rules. The inputs that
// are not constant become the result's inputs, in order.
absl::StatusOr<TypedGraph> Specialize(const Graph& graph, const Segment& segment,
                                      std::span<const TypedValue> inputs, TypedGraphBuilder builder,
                                      const Cancellation& cancellation);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_SPECIALIZE_H_
