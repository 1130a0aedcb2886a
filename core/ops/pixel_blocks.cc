// Ops that trade channels for square blocks of pixels, in either of ONNX's orders.

#include <utility>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

ValueId Rearrange(OpContext& op, const Dims& view, const Ints& order, const Dims& result) {
  return op.Reshape(op.Emit("transpose2", {op.Reshape(op.Input("X"), view)}, {{"axis", order}}),
                    result);
}

absl::Status InferChannelsToSpace(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 4));
  const Dims x = op.Type("X").shape;
  const int64_t block = op.attrs().Int("block_size");
  if (x[1] % (block * block) != 0) {
    return InvalidArgument("attribute 'block_size' is ", block, ", whose square does not divide ",
                           x[1], " channels");
  }
  const Dim channels = x[1] / (block * block);
  const Dims result = {x[0], channels, x[2] * block, x[3] * block};
  op.Replace(
      op.attrs().String("mode") == "DCR"
          ? Rearrange(op, {x[0], block, block, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2}, result)
          : Rearrange(op, {x[0], channels, block, block, x[2], x[3]}, {0, 1, 4, 2, 5, 3}, result));
  return absl::OkStatus();
}

absl::Status InferSpaceToChannels(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 4));
  const Dims x = op.Type("X").shape;
  const int64_t block = op.attrs().Int("block_size");
  if (x[2] % block != 0 || x[3] % block != 0 || !WithinElementLimit(Dims{x[1], block, block})) {
    return InvalidArgument("attribute 'block_size' is ", block, ", which does not tile images of ",
                           x[2], " by ", x[3]);
  }
  op.Replace(Rearrange(
      op, {x[0], x[1], x[2] / block, block, x[3] / block, block},
      op.attrs().String("mode") == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4},
      {x[0], x[1] * block * block, x[2] / block, x[3] / block}));
  return absl::OkStatus();
}

OpSchema BlockMove(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "[batch, channels, height, width].")
      .Output("Out", "The same elements, rearranged.")
      .Attr(IntAttr("block_size", "The side of a block.").AtLeast(1).AtMost(1 << 16))
      .Attr(StringAttr("mode", "Among the channels, the block's axes come first (DCR) or last.")
                .Default("DCR")
                .OneOf({"DCR", "CRD"}));
}

}  // namespace

absl::Status RegisterPixelBlockOps(OpRegistry& registry) {
  return registry.AddAll({
      BlockMove("channels_to_space", "ONNX's DepthToSpace: spreads channels over blocks of pixels.")
          .Infer(InferChannelsToSpace),
      BlockMove("space_to_channels", "ONNX's SpaceToDepth: turns blocks of pixels into channels.")
          .Infer(InferSpaceToChannels),
  });
}

}  // namespace opserve
