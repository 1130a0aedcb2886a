#include "core/ops/shuffle.h"

#include <algorithm>
#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

// Returns the size of the shuffled axis.
absl::StatusOr<int64_t> CheckGroups(OpContext& op) {
  const SymbolicType x = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, x.rank()));
  if (const int64_t group = op.attrs().Int("group"); x.shape[axis] % group != 0) {
    return InvalidArgument(group, " groups do not divide the ", x.shape[axis],
                           " channels of input X");
  }
  return x.shape[axis].Pin();
}

absl::Status InferShuffle(OpContext& op) {
  ABSL_RETURN_IF_ERROR(CheckGroups(op).status());
  op.AddOutput(op.Type("X"));
  return absl::OkStatus();
}

// A shuffle transposes [groups, members], so a shuffle in `members` groups undoes it.
absl::Status InferShuffleGrad(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t channels, CheckGroups(op));
  op.attrs().Set("group", std::max<int64_t>(channels / op.attrs().Int("group"), 1));
  op.Replace(op.Emit("shuffle", {op.Input("X")}, op.attrs()));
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

ShuffleParams::ShuffleParams(const Problem& problem, Layout layout)
    : groups(problem.attrs.Int("group")) {
  const Shape& shape = problem.input().shape;
  const int64_t axis = problem.attrs.Int("axis");
  outer = ProductBefore(shape, axis);
  channels = shape[axis];
  inner = ProductAfter(shape, axis);
  if (layout == Layout::kPlain || axis == 0) return;
  const int64_t image_lanes = Lanes(layout, shape[1]);
  if (axis > 1) {
    outer /= image_lanes;
    inner *= image_lanes;
  } else if (image_lanes == channels) {
    outer *= std::exchange(inner, 1);
  } else if (inner > 1) {
    lanes = image_lanes;
  }
}

absl::Status RegisterShuffleOps(OpRegistry& registry) {
  return registry.AddAll({
      Shuffle("shuffle", "Interleaves `group` equal groups along an axis.", "group")
          .Attr(IntAttr("axis", "The axis of the channels.").Default(1))
          .Properties(kMovesData | kHalfSafe)
          .Tunable("shuffle")
          .Infer(InferShuffle),
      Shuffle("shuffle_grad", "Undoes a shuffle with the same attributes.", "group")
          .Attr(IntAttr("axis", "The axis of the channels.").Default(1))
          .Properties(kMovesData | kHalfSafe)
          .Heavy()
          .Infer(InferShuffleGrad),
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
