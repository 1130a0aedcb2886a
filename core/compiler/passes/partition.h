#ifndef OPSERVE_CORE_COMPILER_PASSES_PARTITION_H_
#define OPSERVE_CORE_COMPILER_PASSES_PARTITION_H_

#include <cstddef>
#include <vector>

#include "core/graph/graph.h"

namespace opserve {

// Consecutive nodes of a graph that can be planned together, or a single eager op.
struct Segment {
  struct Input {
    ValueId id;
    bool by_value;  // The plan depends on its elements, and not only on its type.
  };

  size_t begin = 0;
  size_t end = 0;
  std::vector<Input> inputs;     // All that it reads and does not compute, constants included.
  std::vector<ValueId> outputs;  // What later segments or the caller need.
};

// Cuts the graph wherever a shape depends on data that has yet to be computed. Most graphs are one
// segment, since shapes that are computed from shapes are known when planning.
std::vector<Segment> Partition(const Graph& graph);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_PARTITION_H_
