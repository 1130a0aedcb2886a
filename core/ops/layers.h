#ifndef OPSERVE_CORE_OPS_LAYERS_H_
#define OPSERVE_CORE_OPS_LAYERS_H_

#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/graph/op_context.h"

// Helpers for the shape rules of neural-network layers.

namespace opserve {

std::vector<OpSchema> EinsumOps();
OpSchema MultiHeadAttentionOp();
std::vector<OpSchema> PatchOps();
std::vector<OpSchema> PoolNdOps();

absl::Status ExpectRankAtLeast(const OpContext& op, std::string_view slot, int64_t rank);

ValueId Transposed(OpContext& op, ValueId value, const Ints& order);

// Channels first or last, in any of Paddle's spellings.
AttrSpec ChannelOrderAttr(std::string name);
bool ChannelsComeLast(OpContext& op, std::string_view attr);

// As InEitherFormat, for a ChannelOrderAttr and any rank from 2 on.
ShapeRule InEitherOrder(std::string slot, std::string attr, ShapeRule rule);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_LAYERS_H_
