#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

absl::Status InferShuffle(OpContext& op) {
  const TensorType x = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, x.rank()));
  if (const int64_t group = op.attrs().Int("group"); x.shape[axis] % group != 0) {
    return InvalidArgument(group, " groups do not divide the ", x.shape[axis],
                           " channels of input X");
  }
  op.AddOutput(x);
  return absl::OkStatus();
}

absl::Status InferShuffleChannel(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 4));
  op.Replace(op.Emit("shuffle", {op.Input("X")}, op.attrs()));
  return absl::OkStatus();
}

absl::Status InferChannelShuffle(OpContext& op) {
  op.Replace(op.Emit("shuffle", {op.Input("X")}, {{"group", op.attrs().Int("groups")}}));
  return absl::OkStatus();
}

OpSchema Shuffle(std::string name, std::string doc, std::string groups) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "The tensor to shuffle.")
      .Output("Out", "Of X's shape and dtype.")
      .Attr(IntAttr(std::move(groups), "The number of groups.").Default(1).GreaterThan(0));
}

}  // namespace

absl::Status RegisterShuffleOps(OpRegistry& registry) {
  return registry.AddAll({
      Shuffle("shuffle", "Interleaves `group` equal groups along an axis.", "group")
          .Attr(IntAttr("axis", "The axis of the channels.").Default(1))
          .Tunable("shuffle")
          .Infer(InferShuffle),
      Shuffle("shuffle_channel", "Interleaves the channels of `group` equal groups.", "group")
          .Heavy()
          .Infer(InferShuffleChannel),
      Shuffle("channel_shuffle", "Interleaves the channels of `groups` equal groups.", "groups")
          .Attr(ImageFormatAttr("data_format"))
          .Heavy()
          .Infer(InEitherFormat("X", "data_format", InferChannelShuffle)),
  });
}

}  // namespace opserve
