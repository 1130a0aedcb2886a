#ifndef OPSERVE_CORE_GRAPH_NODE_BINDING_H_
#define OPSERVE_CORE_GRAPH_NODE_BINDING_H_

#include <cstddef>
#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/graph/graph.h"
#include "core/graph/symbolic_problem.h"

// Helpers that OpContext and EagerContext share, to connect an op's rule to its node.

namespace opserve {

// Sets an attribute to the elements of `tensors`, with all its checks.
absl::Status SetFromTensors(const AttrSpec& spec, std::span<const Tensor> tensors,
                            Attributes& attrs);

// For each of the node's outputs, which of an op's `count` results it is. An op gives one result
// per slot, whether or not the user has named it, but none for an intermediate slot and one per
// variable for a duplicable one. It may leave out unnamed ones at the end.
absl::StatusOr<std::vector<size_t>> ResultPositions(const Node& node, size_t count);

// Refuses a result that is malformed or could never be allocated.
absl::Status CheckResultType(const SymbolicType& type, const HostAllocator& allocator);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_NODE_BINDING_H_
