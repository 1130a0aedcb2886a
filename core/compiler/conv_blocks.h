#ifndef OPSERVE_CORE_COMPILER_CONV_BLOCKS_H_
#define OPSERVE_CORE_COMPILER_CONV_BLOCKS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "core/compiler/bound_graph.h"

namespace opserve {

// A conv_block that could replace a chain of convolutions, at the position of the last one.
struct ConvBlock {
  Problem problem;
  std::vector<ValueId> inputs;
  std::vector<size_t> parts;  // Positions among the graph's nodes. No two blocks share one.
  bool likely_faster;
};

// Finds the depthwise convolutions whose tensors are too large for a core's cache, and joins each
// with the convolutions before and after it, as far as `has_kernel` allows.
std::vector<ConvBlock> FindConvBlocks(const BoundGraph& graph, const OpSchema& schema,
                                      absl::FunctionRef<bool(const Problem&)> has_kernel);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_CONV_BLOCKS_H_
