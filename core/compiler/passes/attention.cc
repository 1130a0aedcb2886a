// Fuses softmax(scale * Q K^T + masks) V. The transposes that this rule adds around the fused op
// cancel the model's own in a later sweep.

#include <algorithm>

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/rewrite_rules.h"
#include "core/compiler/passes/strided_view.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

constexpr size_t kMaxMasks = 3;
// For deeper heads, two separate matmuls make better use of the cache.
constexpr int64_t kMaxDepth = 256;
// A score of this or less gets zero weight from softmax, as long as the row has an unmasked score.
constexpr double kMaskedScore = -1e9;

// An addition or a `where`, and which of its inputs holds the scores.
struct Masking {
  const TypedNode* node;
  size_t side;
};

struct Scores {
  const TypedNode* qk_matmul;
  double scale;
  std::vector<Masking> masks;  // In the order in which they apply.
};

bool SameMatrices(const Dims& a, const Dims& b) {
  return a.size() >= 2 && b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

// Looks through reshapes of the batch dimensions.
ValueId PeelBatchReshapes(const Rewriter& graph, ValueId id) {
  const ValueId source = PeelReshapes(graph, id);
  return SameMatrices(graph.ShapeOf(id), graph.ShapeOf(source)) ? source : id;
}

std::optional<Scores> FindScores(const Rewriter& graph, ValueId id, size_t masks_left) {
  const Scaled scaled = PeelFactors(graph, PeelBatchReshapes(graph, id));
  if (const TypedNode* qk_matmul =
          graph.SoleProducer(PeelBatchReshapes(graph, scaled.x), "matmul_v2")) {
    return Scores{qk_matmul, scaled.scale};
  }
  const TypedNode* const node = graph.SoleProducer(PeelBatchReshapes(graph, id));
  if (node == nullptr || masks_left == 0) return {};
  const bool selects = IsOp(*node, "where");
  if (!selects && !IsStep(node, Kind::kAdd)) return {};
  for (size_t side = selects ? 1 : 0; side < node->inputs.size(); ++side) {
    if (node->problem.input(side).shape != node->problem.output().shape) continue;
    if (std::optional<Scores> scores = FindScores(graph, node->inputs[side], masks_left - 1)) {
      scores->masks.push_back({node, side});
      return scores;
    }
  }
  return {};
}

// The fused op's inputs that stand for the masks. Either may be kNoValue.
struct MaskInputs {
  ValueId mask = kNoValue;  // The result of applying the masks to scores of 0.
  ValueId keep = kNoValue;  // 0 where a `where` replaces the score, even a NaN.
};

std::optional<MaskInputs> JoinMasks(Rewriter& graph, const std::vector<Masking>& masks) {
  MaskInputs joined;
  for (const auto& [node, side] : masks) {
    const SymbolicType& scores = node->problem.output();
    if (scores.shape != masks[0].node->problem.output().shape) return {};
    if (!IsOp(*node, "where")) {
      const ValueId term = node->inputs[1 - side];
      joined.mask =
          joined.mask == kNoValue ? term : graph.Emit("elementwise_add", {joined.mask, term});
      continue;
    }
    Values inputs = node->inputs;
    if (!(graph.ScalarOf(inputs[3 - side]).value_or(0) <= kMaskedScore)) return {};
    const auto scalar = [&](double value) { return graph.Fill(scores.WithShape({}), value); };
    inputs[side] = joined.mask == kNoValue ? scalar(0) : joined.mask;
    joined.mask = graph.Emit("where", inputs);
    inputs[side] = joined.keep == kNoValue ? scalar(1) : joined.keep;
    inputs[3 - side] = scalar(0);
    joined.keep = graph.Emit("where", inputs);
  }
  return joined;
}

// If `id` is where(isnan(p), 0, p), returns p. Otherwise returns kNoValue.
ValueId NanGuardInput(const Rewriter& graph, ValueId id) {
  const TypedNode* const guard = graph.SoleProducer(id, "where");
  if (guard == nullptr || graph.ScalarOf(guard->inputs[1]) != 0) return kNoValue;
  const ValueId weights = guard->inputs[2];
  const TypedNode* const test = graph.SoleProducer(guard->inputs[0], "not_equal");
  const bool guards = test != nullptr && test->inputs == Values{weights, weights};
  return guards && graph.Uses(weights) == 3 ? weights : kNoValue;
}

// Whether neither operand broadcasts over the batch, and the left one is not transposed.
bool IsBatchedMatmul(const TypedNode& node) {
  const Dims& x = node.problem.input(0).shape;
  const Dims& y = node.problem.input(1).shape;
  return !node.problem.attrs.Bool("trans_x") && std::equal(x.begin(), x.end() - 2, y.begin());
}

// Takes constant factors out of a value, even from under reshapes and transposes.
Scaled ExtractScale(Rewriter& graph, ValueId id, int moves_left = 4) {
  const Scaled outer = PeelFactors(graph, id);
  const TypedNode* const move = moves_left > 0 ? graph.SoleProducer(outer.x) : nullptr;
  if (move == nullptr || !(IsOp(*move, "reshape2") || IsOp(*move, "transpose2"))) return outer;
  const Scaled inner = ExtractScale(graph, move->inputs[0], moves_left - 1);
  if (inner.x == move->inputs[0]) return outer;
  return {graph.Emit(move->problem.schema->name(), {inner.x}, move->problem.attrs),
          outer.scale * inner.scale};
}

// Brings a batch of matrices to [batch, positions, heads, depth].
ValueId ToAttentionLayout(Rewriter& graph, ValueId id, Dim batch, Dim heads, bool depth_first) {
  if (id == kNoValue) return id;
  const Dims shape = graph.ShapeOf(id);
  id = graph.Reshape(id, {batch, heads, shape[shape.size() - 2], shape.back()});
  return graph.Transpose(id, depth_first ? Ints{0, 3, 1, 2} : Ints{0, 2, 1, 3});
}

Values EmitAttention(Rewriter& graph, const TypedNode& output_matmul, const Scores& scores,
                     bool guarded) {
  const TypedNode& qk_matmul = *scores.qk_matmul;
  const Scaled q = ExtractScale(graph, qk_matmul.inputs[0]);
  const Scaled k = ExtractScale(graph, qk_matmul.inputs[1]);
  Dims shape = (scores.masks.empty() ? qk_matmul : *scores.masks[0].node).problem.output().shape;
  if (shape.size() != 3 && shape.size() != 4) return {};
  std::optional<MaskInputs> masks = JoinMasks(graph, scores.masks);
  if (!masks) return {};
  if (shape.size() == 3) {
    // There is one batch dimension. It counts heads if Q was transposed, and otherwise samples.
    const bool moved =
        std::ranges::any_of(MovementOpsBefore(graph, q.x, true),
                            [](const TypedNode* move) { return IsOp(*move, "transpose2"); });
    const int axis = moved ? 0 : 1;
    shape.insert(shape.begin() + axis, 1);
    for (ValueId* const input : {&masks->mask, &masks->keep}) {
      if (*input != kNoValue) *input = graph.Emit("unsqueeze2", {*input}, {{"axes", Ints{axis}}});
    }
  }
  const Values inputs = {
      ToAttentionLayout(graph, q.x, shape[0], shape[1], false),
      ToAttentionLayout(graph, k.x, shape[0], shape[1], !qk_matmul.problem.attrs.Bool("trans_y")),
      ToAttentionLayout(graph, output_matmul.inputs[1], shape[0], shape[1],
                        output_matmul.problem.attrs.Bool("trans_y")),
      masks->mask, masks->keep};
  const ValueId result =
      graph.Emit("attention", inputs,
                 {{"scale", scores.scale * q.scale * k.scale}, {"zero_nan_rows", guarded}});
  return {
      graph.Reshape(graph.Transpose(result, {0, 2, 1, 3}), output_matmul.problem.output().shape)};
}

}  // namespace

Values FuseAttention(Rewriter& graph, const TypedNode& node) {
  if (!IsOp(node, "matmul_v2") || !IsBatchedMatmul(node)) return {};
  const ValueId weights = PeelBatchReshapes(graph, node.inputs[0]);
  const ValueId unguarded = NanGuardInput(graph, weights);
  const TypedNode* const softmax = unguarded == kNoValue ? graph.SoleProducer(weights, "softmax")
                                                         : graph.Producer(unguarded, "softmax");
  if (softmax == nullptr ||
      softmax->problem.attrs.Int("axis") + 1 != softmax->problem.input().rank()) {
    return {};
  }
  const std::optional<Scores> scores = FindScores(graph, softmax->inputs[0], kMaxMasks);
  if (!scores || !IsBatchedMatmul(*scores->qk_matmul)) return {};
  const SymbolicProblem& qk_matmul = scores->qk_matmul->problem;
  // A matmul with constant weights has faster kernels of its own.
  if (qk_matmul.inputs[1].constant || node.problem.inputs[1].constant ||
      Max(qk_matmul.input().shape.back(), node.problem.output().shape.back()) > kMaxDepth) {
    return {};
  }
  return EmitAttention(graph, node, *scores, unguarded != kNoValue);
}

}  // namespace opserve
