// ONNX's Attention, decomposed into products and a softmax, which the compiler fuses into
// `attention`.

#include <array>
#include <cmath>
#include <utility>

#include "core/ops/layers.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/unary.h"
#include "core/tensor/float_limits.h"

namespace opserve {
namespace {

// Which keys each query sees, and what is added to their scores. Either may be absent.
struct Masks {
  ValueId visible = kNoValue;
  ValueId bias = kNoValue;
};

ValueId Integer(OpContext& op, Dim value) { return op.IntConstant({DType::kInt64}, {value}); }

ValueId Positions(OpContext& op, Dim count) {
  return op.Emit("range", {Integer(op, 0), Integer(op, count), Integer(op, 1)});
}

ValueId SwapHeadsAndPositions(OpContext& op, ValueId value) {
  return Transposed(op, value, {0, 2, 1, 3});
}

// Gives [batch, heads, positions, depth].
absl::StatusOr<ValueId> SplitHeads(OpContext& op, std::string_view slot, std::string_view attr) {
  const Dims shape = op.Type(slot).shape;
  if (shape.size() == 4) return op.Input(slot);
  if (shape.size() != 3) {
    return InvalidArgument("input ", slot, " must have 3 or 4 dimensions, not ", shape.size());
  }
  const int64_t heads = op.attrs().Int(attr);
  if (heads == 0 || shape[2] % heads != 0) {
    return InvalidArgument("attribute ", Quote(attr), " is ", heads, ", which does not divide the ",
                           shape[2], " features of input ", slot);
  }
  const ValueId result = SwapHeadsAndPositions(
      op, op.Reshape(op.Input(slot), {shape[0], shape[1], heads, shape[2] / heads}));
  ABSL_RETURN_IF_ERROR(op.status());
  return result;
}

absl::Status CheckFactors(const Dims& q, const Dims& k, const Dims& v) {
  if (k[0] != q[0] || k[3] != q[3] || k[1] == 0 || q[1] % k[1] != 0) {
    return InvalidArgument("input K, by head ", ToString(k), ", must have the batch and the depth ",
                           "of Q's ", ToString(q), ", and heads that divide Q's");
  }
  if (v[0] != k[0] || v[1] != k[1] || v[2] != k[2]) {
    return InvalidArgument("input V, by head ", ToString(v),
                           ", must differ only in depth from K's ", ToString(k));
  }
  return absl::OkStatus();
}

absl::StatusOr<ValueId> AppendToPast(OpContext& op, std::string_view slot, ValueId value) {
  if (!op.Has(slot)) return value;
  ABSL_RETURN_IF_ERROR(ExpectRank(op, slot, 4));
  Dims shape = op.Type(value).shape;
  shape[2] = op.Type("PastKey").shape[2];
  ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, shape));
  const ValueId result = op.Emit("concat", {op.Input(slot), value}, {{"axis", 2}});
  ABSL_RETURN_IF_ERROR(op.status());
  return result;
}

// Repeats each head of keys or values for the heads of queries that share it.
ValueId RepeatHeads(OpContext& op, ValueId value, Dim heads) {
  const Dims shape = op.Type(value).shape;
  if (shape[1] == heads) return value;
  const ValueId repeated =
      op.Emit("expand_v2", {op.Reshape(value, {shape[0], shape[1], 1, shape[2], shape[3]})},
              {{"shape", Dims{shape[0], shape[1], heads / shape[1], shape[2], shape[3]}}});
  return op.Reshape(repeated, {shape[0], heads, shape[2], shape[3]});
}

absl::StatusOr<Masks> ReadMask(OpContext& op, const Dims& scores) {
  if (!op.Has("Mask")) return Masks();
  const SymbolicType given = op.Type("Mask");
  Dims shape = PadToRank(given.shape, scores.size());
  ValueId mask = op.Reshape(op.Input("Mask"), shape);
  const Dim missing = op.attrs().Bool("pad_mask") ? scores[3] - shape.back() : 0;
  if (missing > 0) shape.back() = scores[3];
  if (shape.size() != scores.size() || Broadcast(shape, scores).value_or(Dims()) != scores) {
    return InvalidArgument("input Mask has shape ", ToString(given.shape),
                           ", which does not broadcast to the scores' ", ToString(scores));
  }
  const bool selects = given.dtype == DType::kBool;
  if (!selects) mask = Cast(op, mask, op.Type("Q").dtype);
  if (missing > 0) {
    mask = op.Emit("pad", {mask},
                   {{"axes", Ints{3}},
                    {"paddings", Dims{0, missing}},
                    {"pad_value", selects ? 0.0 : -HUGE_VAL}});
  }
  return selects ? Masks{.visible = mask} : Masks{.bias = mask};
}

// The keys that causality and the samples' lengths leave visible, or kNoValue for all.
absl::StatusOr<ValueId> VisibleKeys(OpContext& op, const Dims& scores) {
  const bool causal = op.attrs().Bool("causal");
  const Dim queries = scores[2];
  ValueId bound = kNoValue;  // The first key that is not visible.
  if (op.Has("KeyLengths")) {
    if (op.Has("PastKey"))
      return InvalidArgument("inputs KeyLengths and PastKey exclude each other");
    ABSL_RETURN_IF_ERROR(ExpectShape(op, "KeyLengths", {scores[0]}));
    bound = op.Reshape(Cast(op, op.Input("KeyLengths"), DType::kInt64), {scores[0], 1, 1, 1});
    // The queries are then a sample's last positions.
    if (causal) bound = op.Emit("elementwise_sub", {bound, Integer(op, queries - 1)});
  } else if (causal) {
    bound = Integer(op, 1 + (op.Has("PastKey") ? op.Type("PastKey").shape[2] : 0));
  } else {
    return kNoValue;
  }
  if (causal) {
    bound =
        op.Emit("elementwise_add", {bound, op.Reshape(Positions(op, queries), {1, 1, queries, 1})});
  }
  return op.Emit("less_than", {Positions(op, scores[3]), bound});
}

absl::StatusOr<Masks> ReadMasks(OpContext& op, const Dims& scores) {
  ABSL_ASSIGN_OR_RETURN(Masks masks, ReadMask(op, scores));
  ABSL_ASSIGN_OR_RETURN(const ValueId visible, VisibleKeys(op, scores));
  if (visible != kNoValue) {
    masks.visible =
        masks.visible == kNoValue ? visible : op.Emit("logical_and", {masks.visible, visible});
  }
  return masks;
}

ValueId ApplyMask(OpContext& op, const Masks& masks, ValueId scores) {
  if (masks.visible == kNoValue) return scores;
  return op.Emit("where", {masks.visible, scores, ScalarLike(op, scores, -HUGE_VAL)});
}

// Whether a query has no key left. The masks alone decide, so a NaN among the scores still shows.
// As in ONNX Runtime, a bias of the lowest finite number hides a key too.
ValueId AllKeysMasked(OpContext& op, const Masks& masks) {
  if (!op.Has("Mask") && !op.Has("KeyLengths")) return kNoValue;
  const ValueId q = op.Input("Q");
  const ValueId bias =
      ApplyMask(op, masks, masks.bias == kNoValue ? ScalarLike(op, q, 0) : masks.bias);
  const ValueId best = op.Emit("reduce_max", {bias}, {{"dim", Ints{3}}, {"keep_dim", true}});
  return op.Emit("less_equal", {best, ScalarLike(op, q, -LargestFinite(op.Type(q).dtype))});
}

ValueId ZeroWhere(OpContext& op, ValueId condition, ValueId value) {
  return op.Emit("where", {condition, ScalarLike(op, value, 0), value});
}

// Each factor takes the scale's root, which keeps float16 products from overflowing.
ValueId ScaledProducts(OpContext& op, ValueId q, ValueId k) {
  const double given = op.attrs().Float("scale");
  const auto depth = static_cast<double>(op.Type(q).shape[3].Pin());
  const ValueId root = ScalarLike(op, q, std::sqrt(given > 0 ? given : 1 / std::sqrt(depth)));
  return op.Emit("matmul_v2",
                 {op.Emit("elementwise_mul", {q, root}), op.Emit("elementwise_mul", {k, root})},
                 {{"trans_y", true}});
}

ValueId SoftCap(OpContext& op, ValueId scores) {
  const double limit = op.attrs().Float("softcap");
  if (limit <= 0) return scores;
  const ValueId cap = ScalarLike(op, scores, limit);
  return op.Emit("elementwise_mul",
                 {op.Emit("tanh", {op.Emit("elementwise_div", {scores, cap})}), cap});
}

absl::Status InferMultiHeadAttention(OpContext& op) {
  for (const char* slot : {"Q", "V"}) ABSL_RETURN_IF_ERROR(ExpectFloat(op, slot));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Q", "K", "PastKey"}));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"V", "PastValue"}));
  if (op.Has("PastKey") != op.Has("PastValue")) {
    return InvalidArgument("inputs PastKey and PastValue must be given together");
  }
  ABSL_ASSIGN_OR_RETURN(const ValueId q, SplitHeads(op, "Q", "heads"));
  ABSL_ASSIGN_OR_RETURN(ValueId k, SplitHeads(op, "K", "key_heads"));
  ABSL_ASSIGN_OR_RETURN(ValueId v, SplitHeads(op, "V", "key_heads"));
  const SymbolicType queries = op.Type(q);
  ABSL_RETURN_IF_ERROR(CheckFactors(queries.shape, op.Type(k).shape, op.Type(v).shape));
  ABSL_ASSIGN_OR_RETURN(k, AppendToPast(op, "PastKey", k));
  ABSL_ASSIGN_OR_RETURN(v, AppendToPast(op, "PastValue", v));
  const Dim heads = queries.shape[1];
  ABSL_ASSIGN_OR_RETURN(const Masks masks, ReadMasks(op, {queries.shape[0], heads, queries.shape[2],
                                                          op.Type(k).shape[2]}));

  const ValueId products = ScaledProducts(op, q, RepeatHeads(op, k, heads));
  const ValueId capped = SoftCap(op, products);
  const ValueId masked =
      ApplyMask(op, masks,
                masks.bias == kNoValue ? capped : op.Emit("elementwise_add", {capped, masks.bias}));
  const ValueId weights = op.Emit("softmax", {masked});
  const ValueId values = Cast(op, RepeatHeads(op, v, heads), queries.dtype);
  // Fully masked queries are zeroed after the product, and in the layout of `attention`. Anywhere
  // else the zeroing would prevent the fusion, or keep the transposes around it from cancelling.
  ValueId y = SwapHeadsAndPositions(op, op.Emit("matmul_v2", {weights, values}));
  const ValueId all_masked = AllKeysMasked(op, masks);
  if (all_masked != kNoValue) y = ZeroWhere(op, SwapHeadsAndPositions(op, all_masked), y);
  ABSL_RETURN_IF_ERROR(op.status());

  const Dims shape = op.Type(y).shape;
  op.Replace(op.Type("Q").rank() == 4 ? SwapHeadsAndPositions(op, y)
                                      : op.Reshape(y, {shape[0], shape[1], shape[2] * shape[3]}));
  op.Replace(k);
  op.Replace(v);
  const std::array stages = {products, capped, masked,
                             all_masked == kNoValue ? weights : ZeroWhere(op, all_masked, weights)};
  op.Replace(stages.at(op.attrs().Int("scores_stage")));
  return absl::OkStatus();
}

AttrSpec HeadsAttr(std::string name, std::string doc) {
  return IntAttr(std::move(name), std::move(doc)).Default(0).AtLeast(0).AtMost(kMaxElements);
}

}  // namespace

OpSchema MultiHeadAttentionOp() {
  return OpSchema("multi_head_attention")
      .Doc(
          "Attention with grouped heads, masks and a cache, as in ONNX. A query whose keys are all "
          "hidden gives zeros.")
      .Input("Q", "[batch, heads, queries, depth] or [batch, queries, heads * depth].")
      .Input("K", "Likewise, with a number of heads that divides Q's.")
      .Input("V", "As K, but of any depth.")
      .Input("Mask",
             "Broadcasts to [batch, heads, queries, keys]. A bool says which keys count, and a "
             "number is added to the scores.",
             kOptional)
      .Input("PastKey", "[batch, heads, positions, depth], which come before K's.", kOptional)
      .Input("PastValue", "Likewise for V.", kOptional)
      .Input("KeyLengths", "How many of each sample's keys are not padding.", kOptional)
      .Output("Out", "In Q's format, with V's depth.")
      .Output("PresentKey", "PastKey and then K.", kOptional)
      .Output("PresentValue", "PastValue and then V.", kOptional)
      .Output("Scores", "[batch, heads, queries, keys].", kOptional)
      .Attr(HeadsAttr("heads", "The heads of a Q of 3 dimensions."))
      .Attr(HeadsAttr("key_heads", "The heads of a K and a V of 3 dimensions."))
      .Attr(FloatAttr("scale", "Multiplies the products of Q and K; 0 means 1 / sqrt(depth).")
                .Default(0.0)
                .AtLeast(0))
      .Attr(FloatAttr("softcap", "If positive, a score becomes softcap * tanh(score / softcap).")
                .Default(0.0))
      .Attr(
          BoolAttr("causal",
                   "A query sees no later key. The queries follow the past, or end at KeyLengths.")
              .Default(false))
      .Attr(
          BoolAttr("pad_mask", "Keys past the end of Mask's last axis are hidden.").Default(false))
      .Attr(IntAttr("scores_stage",
                    "Scores are taken after the product (0), the cap (1), the masks (2) or the "
                    "softmax (3).")
                .Default(0)
                .AtLeast(0)
                .AtMost(3))
      .Heavy()
      .Infer(InferMultiHeadAttention);
}

}  // namespace opserve
