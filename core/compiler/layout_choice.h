#ifndef OPSERVE_CORE_COMPILER_LAYOUT_CHOICE_H_
#define OPSERVE_CORE_COMPILER_LAYOUT_CHOICE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/compiler/bound_graph.h"

namespace opserve {

// A conversion of a value from one layout to another.
struct Reorder {
  ValueId value;
  Layout from;
  Layout to;

  auto operator<=>(const Reorder&) const = default;
};

// The layouts chosen for a graph, and the reorders that they need.
struct LayoutChoice {
  std::vector<size_t> options;  // For each node, the index of its chosen option.
  std::vector<Reorder> reorders;
  double seconds = 0;  // The total time of the options and the reorders.
};

// Picks one option for each of the graph's `nodes` so that kernels and reorders together take
// little time. The graph's inputs and outputs have the plain layout. If `favoured` is set, every
// node that can write that layout does so.
LayoutChoice ChooseLayouts(const BoundGraph& graph, std::span<const BoundNode> nodes,
                           absl::FunctionRef<double(const Reorder&)> reorder_seconds,
                           std::optional<Layout> favoured = std::nullopt);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_LAYOUT_CHOICE_H_
