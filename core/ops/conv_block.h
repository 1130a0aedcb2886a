#ifndef OPSERVE_CORE_OPS_CONV_BLOCK_H_
#define OPSERVE_CORE_OPS_CONV_BLOCK_H_

#include <optional>
#include <span>
#include <vector>

#include "core/graph/op_registry.h"
#include "core/graph/problem.h"

namespace opserve {

// A conv_block problem's inputs are the image, each part's filter and bias, and then the operands
// of its epilogue. The filter of part i is therefore at position 2 * i + 1.

OpSchema ConvBlockSchema();

// The conv2d problems that a conv_block problem consists of.
std::vector<Problem> PartsOfConvBlock(const Problem& block);

// Whether a conv2d problem can be a part of a block. Only the `last` part may have any epilogue.
bool FitsConvBlock(const Problem& conv, bool last);

// Joins problems that pass FitsConvBlock, each of which reads the one before it.
Problem JoinConvBlock(std::span<const Problem* const> parts, const OpSchema& schema);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_CONV_BLOCK_H_
