#include "core/ops/attention.h"

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

constexpr int64_t kPackedParts = 3;

// The output's shape, and the number of keys.
absl::StatusOr<std::pair<Dims, Dim>> CheckFactors(const OpContext& op) {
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
  const Dim keys = op.Type("K").shape[1];
  const Dim value_depth = op.Type("V").shape[3];
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "K", {q[0], keys, q[2], q[3]}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "V", {q[0], keys, q[2], value_depth}));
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
  const Dim per_score = op.Type("Q").shape.back() + shape[3] + kCellWork;
  ABSL_RETURN_IF_ERROR(CheckWork({shape[0], shape[1], shape[2], keys, per_score}));
  op.AddOutput(op.Type("Q").WithShape(shape));
  return absl::OkStatus();
}

AttentionParams::Source SourceOf(const Problem& problem, int part) {
  const bool packed = problem.Find("K") < 0;
  const int input = packed ? 0 : part;
  const Shape strides = RowMajorStrides(problem.input(input).shape);
  return {input, packed ? part * strides[2] : 0, strides[0], strides[1], strides[packed ? 3 : 2]};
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
      queries(problem.output().shape[1]),
      keys(problem.input(problem.Find("K") < 0 ? 0 : 1).shape[1]),
      depth(problem.input().shape.back()),
      value_depth(problem.output().shape[3]),
      scale(problem.attrs.Float("scale")),
      q(SourceOf(problem, 0)),
      k(SourceOf(problem, 1)),
      v(SourceOf(problem, 2)),
      mask(problem.Find("Mask")),
      keep(problem.Find("Keep")),
      zero_nan_rows(problem.attrs.Bool("zero_nan_rows")) {}

absl::Status RegisterAttentionOps(OpRegistry& registry) {
  return registry.Add(
      OpSchema("attention")
          .Doc("softmax(scale * Q K^T + Mask) V, for each sample and head.")
          .Input("Q",
                 "[batch, queries, heads, depth]; without K and V, all three as [batch, positions, "
                 "3, heads, depth].")
          .Input("K", "[batch, keys, heads, depth].", kOptional)
          .Input("V", "[batch, keys, heads, value depth].", kOptional)
          .Input("Mask", "Broadcasts to [batch, heads, queries, keys].", kOptional | kScoreMask)
          .Input("Keep",
                 "Broadcasts as Mask does, and has its dtype. Where it is 0 the score is Mask "
                 "alone, whatever Q and K hold.",
                 kOptional)
          .Output("Out", "[batch, queries, heads, value depth].")
          .Attr(FloatAttr("scale", "Multiplies the products of Q and K.").Default(1.0))
          .Attr(BoolAttr("zero_nan_rows",
                         "A query whose softmax is NaN, as when every key is masked by -infinity, "
                         "gives zeros.")
                    .Default(false))
          .Properties(kMatrixProduct | kWeighsBySoftmax)
          .Flops(AttentionFlops)
          .Tunable("attention")
          .Infer(InferAttention));
}

}  // namespace opserve
