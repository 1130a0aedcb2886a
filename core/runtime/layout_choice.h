#ifndef OPSERVE_CORE_RUNTIME_LAYOUT_CHOICE_H_
#define OPSERVE_CORE_RUNTIME_LAYOUT_CHOICE_H_

#include <cstddef>
#include <span>
#include <vector>

#include "core/graph/typed_graph.h"

namespace opserve {

struct LayoutOption {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  double seconds = 0;
};

// Picks one option for each node so that kernels and the reorders between them take little time
// together. The graph's inputs and outputs are plain. A reorder is estimated from its size, so
// that the same timings always give the same choice.
std::vector<size_t> ChooseLayouts(const TypedGraph& graph,
                                  std::span<const std::vector<LayoutOption>> options,
                                  double bytes_per_second);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_LAYOUT_CHOICE_H_
