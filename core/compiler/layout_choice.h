#ifndef OPSERVE_CORE_COMPILER_LAYOUT_CHOICE_H_
#define OPSERVE_CORE_COMPILER_LAYOUT_CHOICE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/graph/typed_graph.h"

namespace opserve {

struct LayoutOption {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  double seconds = 0;
};

struct Reorder {
  ValueId value;
  Layout from;
  Layout to;

  auto operator<=>(const Reorder&) const = default;
};

struct LayoutChoice {
  std::vector<size_t> options;  // One for each node.
  std::vector<Reorder> reorders;
  double seconds = 0;  // Of all these.
};

// Picks options so that kernels and the reorders between them take little time together. The
// graph's inputs and outputs are plain. Every node that can write the `favoured` layout does.
LayoutChoice ChooseLayouts(const TypedGraph& graph,
                           std::span<const std::vector<LayoutOption>> options,
                           absl::FunctionRef<double(const Reorder&)> reorder_seconds,
                           std::optional<Layout> favoured = std::nullopt);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_LAYOUT_CHOICE_H_
