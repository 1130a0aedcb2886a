#include "core/ops/attention.h"

#include <algorithm>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

constexpr int64_t kPackedParts = 3;

const KeyOrder& OrderOf(const Attributes& attrs) {
  if (attrs.Find("kv_order") == nullptr) return kKeyOrders.front();
  return *std::ranges::find(kKeyOrders, attrs.String("kv_order"), &KeyOrder::name);
}

// The output's shape, and the number of keys.
absl::StatusOr<std::pair<Dims, Dim>> CheckFactors(OpContext& op) {
  const Dims q = op.Type("Q").shape;
  if (op.Has("K") != op.Has("V")) return InvalidArgument("inputs K and V must be given together");
  if (!op.Has("K")) {
    if (q.size() != 5 || q[2] != kPackedParts) {
      return InvalidArgument(
          "without K and V, input Q must be [batch,positions,3,heads,depth], not ", ToString(q));
    }
    return std::pair(Dims{q[0], q[1], q[3], q[4]}, q[1]);
  }
  for (const char* slot : {"Q", "K", "V"}) ABSL_RETURN_IF_ERROR(ExpectRank(op, slot, 4));
  const KeyOrder& order = OrderOf(op.attrs());
  Dims shape = op.Type("K").shape;
  const Dim keys = shape[order.position];
  const Dim value_depth = op.Type("V").shape[3];
  shape[order.batch] = q[0];
  // Fewer heads must divide those of Q.
  if (const Dim heads = shape[order.head];
      heads != q[2] && (heads == 0 || q[2] % heads != 0 || q[2] == 0)) {
    shape[order.head] = q[2];
  }
  shape[3] = q[3];
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "K", shape));
  shape[3] = value_depth;
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "V", shape));
  return std::pair(Dims{q[0], q[1], q[2], value_depth}, keys);
}

absl::Status InferAttention(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Q"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Q", "K", "V", "Mask", "Keep"}));
  ABSL_ASSIGN_OR_RETURN(const auto factors, CheckFactors(op));
  const auto& [shape, keys] = factors;
  for (const char* slot : {"Mask", "Keep"}) {
    if (!op.Has(slot)) continue;
    const Dims scores = {shape[0], shape[2], shape[1], keys};
    const Dims mask = PadToRank(op.Type(slot).shape, scores.size());
    if (mask.size() != scores.size() || Broadcast(mask, scores).value_or(Dims()) != scores) {
      return InvalidArgument("input ", slot, " has shape ", ToString(op.Type(slot).shape),
                             ", which does not broadcast to the scores' ", ToString(scores));
    }
    op.SetInput(slot, op.Reshape(op.Input(slot), mask));
  }
  if (op.Has("Lengths")) {
    if (op.Type("Lengths").dtype != DType::kInt32) {
      return InvalidArgument("input Lengths must be int32, not ", Name(op.Type("Lengths").dtype));
    }
    ABSL_RETURN_IF_ERROR(ExpectShape(op, "Lengths", {shape[0]}));
  }
  const Dim per_score = op.Type("Q").shape.back() + shape[3] + kCellWork;
  ABSL_RETURN_IF_ERROR(CheckWork({shape[0], shape[1], shape[2], keys, per_score}));
  // These two defaults stay out of the problem's text, on which stored caches depend.
  Attributes& attrs = op.attrs();
  Attributes kept = {{"scale", attrs.Float("scale")},
                     {"zero_nan_rows", attrs.Bool("zero_nan_rows")}};
  if (op.Has("K") && &OrderOf(attrs) != kKeyOrders.data()) {
    kept.Set("kv_order", attrs.String("kv_order"));
  }
  if (attrs.Bool("causal")) kept.Set("causal", true);
  attrs = std::move(kept);
  op.AddOutput(op.Type("Q").WithShape(shape));
  return absl::OkStatus();
}

AttentionParams::Source SourceOf(const Problem& problem, int part) {
  const bool packed = problem.Find("K") < 0;
  const int input = packed ? 0 : part;
  const Shape strides = RowMajorStrides(problem.input(input).shape);
  if (packed) return {input, part * strides[2], strides[0], strides[1], strides[3]};
  const KeyOrder& order = part == 0 ? kKeyOrders.front() : OrderOf(problem.attrs);
  return {input, 0, strides[order.batch], strides[order.position], strides[order.head]};
}

double AttentionFlops(const Problem& problem) {
  const AttentionParams params(problem);
  return 2 * static_cast<double>(params.batch * params.heads * params.queries) *
         static_cast<double>(params.keys) * static_cast<double>(params.depth + params.value_depth);
}

}  // namespace

AttentionParams::AttentionParams(const Problem& problem)
    : batch(problem.output().shape[0]),
      heads(problem.output().shape[2]),
      group(problem.Find("K") < 0 || heads == 0
                ? 1
                : heads / problem.input(1).shape[OrderOf(problem.attrs).head]),
      queries(problem.output().shape[1]),
      keys(problem.input(problem.Find("K") < 0 ? 0 : 1).shape[OrderOf(problem.attrs).position]),
      depth(problem.input().shape.back()),
      value_depth(problem.output().shape[3]),
      scale(problem.attrs.Float("scale")),
      q(SourceOf(problem, 0)),
      k(SourceOf(problem, 1)),
      v(SourceOf(problem, 2)),
      mask(problem.Find("Mask")),
      keep(problem.Find("Keep")),
      lengths(problem.Find("Lengths")),
      causal(problem.attrs.Find("causal") != nullptr),
      zero_nan_rows(problem.attrs.Bool("zero_nan_rows")) {}

int64_t AttentionParams::VisibleKeys(const int32_t* valid, int64_t sample, int64_t query) const {
  const int64_t length = valid == nullptr ? keys : std::clamp<int64_t>(valid[sample], 0, keys);
  return causal ? length - (queries - 1 - query) : length;
}

absl::Status RegisterAttentionOps(OpRegistry& registry) {
  return registry.Add(
      OpSchema("attention")
          .Doc("softmax(scale * Q K^T + Mask) V, for each sample and head.")
          .Input("Q",
                 "[batch, queries, heads, depth]; without K and V, all three as [batch, positions, "
                 "3, heads, depth].")
          .Input("K",
                 "[batch, keys, heads, depth]. With fewer heads than Q, each serves that many "
                 "consecutive heads of Q.",
                 kOptional)
          .Input("V", "[batch, keys, heads, value depth].", kOptional)
          .Input("Mask", "Broadcasts to [batch, heads, queries, keys].", kOptional | kScoreMask)
          .Input("Keep",
                 "Broadcasts as Mask does, and has its dtype. Where it is 0 the score is Mask "
                 "alone, whatever Q and K hold.",
                 kOptional)
          .Input("Lengths",
                 "int32 [batch]: how many keys of each sample are valid. The rest have no effect, "
                 "and a query that sees no key gives zeros.",
                 kOptional)
          .Output("Out", "[batch, queries, heads, value depth].")
          .Attr(FloatAttr("scale", "Multiplies the products of Q and K.").Default(1.0))
          .Attr(BoolAttr("zero_nan_rows",
                         "A query whose softmax is NaN, as when every key is masked by -infinity, "
                         "gives zeros.")
                    .Default(false))
          .Attr(StringAttr("kv_order",
                           "The order of the axes of K and V: b for the batch, s for the keys, h "
                           "for the heads and d for the depth.")
                    .Default("bshd")
                    .OneOf({"bshd", "bhsd", "sbhd"}))
          .Attr(BoolAttr("causal",
                         "The last query sees all valid keys, and each query before it one fewer.")
                    .Default(false))
          .TestIntegers({"Lengths"},
                        [](const Problem& problem, const Shape& /*input*/) {
                          const int64_t keys = AttentionParams(problem).keys;
                          return ValueRange{keys / 2, keys};
                        })
          .Properties(kMatrixProduct | kWeighsBySoftmax)
          .Flops(AttentionFlops)
          .Tunable("attention")
          .Infer(InferAttention));
}

}  // namespace opserve
