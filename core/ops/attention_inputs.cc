// Brings the inputs of ONNX Runtime's attention ops, whose form depends on their rank, to those of
// `attention`.

#include "core/ops/layers.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/unary.h"

namespace opserve {
namespace {

absl::Status InferHeadsFirst(OpContext& op) {
  ValueId x = op.Input("X");
  const Dims shape = op.Type(x).shape;
  if (shape.size() != 4) {
    ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 3));
    if (op.Has("Bias")) x = op.Emit("elementwise_add", {x, op.Input("Bias")});
    const int64_t heads = op.attrs().Int("heads");
    x = Transposed(op, op.Reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
  }
  op.Replace(x);
  return absl::OkStatus();
}

absl::Status InferPaddingMask(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "K", 4));
  const Dims k = op.Type("K").shape;
  const Dims given = op.Type("X").shape;
  const auto integer = [&](Dim value) { return op.IntConstant({DType::kInt64}, {value}); };
  ValueId visible = kNoValue;
  if (given.size() == 2 || given.size() == 3) {
    const Dims shape = {given[0], 1, given.size() == 3 ? given[1] : 1, given.back()};
    const ValueId flags = op.Reshape(op.Input("X"), shape);
    visible = op.Emit("greater_than", {flags, ScalarLike(op, flags, 0)});
  } else if (given == Dims{k[0]} || given == Dims{2 * k[0]}) {
    const ValueId keys = op.Emit("range", {integer(0), integer(k[2]), integer(1)});
    const ValueId bounds = op.Reshape(Cast(op, op.Input("X"), DType::kInt64),
                                      {given == Dims{k[0]} ? 1 : 2, k[0], 1, 1, 1});
    visible = op.Emit("less_than", {keys, op.Emit("take", {bounds, integer(0)})});
    if (given != Dims{k[0]}) {
      const ValueId begun = op.Emit("greater_equal", {keys, op.Emit("take", {bounds, integer(1)})});
      visible = op.Emit("logical_and", {visible, begun});
    }
  } else {
    return Unimplemented("a mask of shape ", ToString(given), " for keys of shape ", ToString(k));
  }
  const ValueId like = op.Input("K");
  op.Replace(op.Emit("where", {visible, ScalarLike(op, like, 0),
                               ScalarLike(op, like, op.attrs().Float("value"))}));
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterAttentionInputOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("heads_first")
          .Doc("Gives keys or values the shape [batch, heads, positions, depth].")
          .Input("X", "[batch, positions, heads * depth], or the result already.")
          .Input("Bias", "Added to an X of the first form.", kOptional)
          .Output("Out", "The result.")
          .Attr(IntAttr("heads", "How many there are.").GreaterThan(0).AtMost(kMaxElements))
          .Infer(InferHeadsFirst),
      OpSchema("padding_mask")
          .Doc("The Mask of `attention` that hides padded keys.")
          .Input("X",
                 "Each sample's length, perhaps followed by each one's start; or [batch, keys] or "
                 "[batch, queries, keys], which is 0 for padding.")
          .Input("K", "The keys, as [batch, heads, keys, depth]. Only their type matters.")
          .Output("Out", "0 or `value`, in K's dtype.")
          .Attr(FloatAttr("value", "What a padded key gets.").Default(-10000.0))
          .Infer(InferPaddingMask),
  });
}

}  // namespace opserve
