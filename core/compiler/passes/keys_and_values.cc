// Lets attention read K and V where they lie. A decoder's cache is large, and transposing it or
// repeating its heads for each token takes far longer than attending to it.

#include <algorithm>

#include "core/compiler/passes/rewrite_rules.h"
#include "core/compiler/passes/strided_view.h"
#include "core/ops/attention.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

// A tensor that K or V is a view of.
struct Origin {
  ValueId id;
  StridedView view;
  bool saves_a_copy;
};

std::optional<StridedView> Expanded(const StridedView& view, const TypedNode& expand) {
  const Dims& to = expand.problem.output().shape;
  const auto dimensions = view.ByDimension(PadToRank(expand.problem.input().shape, to.size()));
  if (!dimensions) return {};
  Dims sizes;
  Dims strides;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const StridedView::Loops& own = (*dimensions)[axis];
    for (const auto [size, stride] : own.empty() ? StridedView::Loops{{to[axis], 0}} : own) {
      sizes.push_back(size);
      strides.push_back(stride);
    }
  }
  return StridedView(0, sizes, strides);
}

// The tensors that `id` is made from by reshapes, transposes and expansions, the earliest first.
std::vector<Origin> OriginsOf(const Rewriter& graph, ValueId id) {
  constexpr size_t kMaxMoves = 16;
  std::vector<const TypedNode*> moves;
  for (const TypedNode* node = graph.Producer(id);
       node != nullptr && moves.size() < kMaxMoves &&
       (IsOp(*node, "reshape2") || IsOp(*node, "transpose2") || IsOp(*node, "expand_v2"));
       node = graph.Producer(node->inputs[0])) {
    moves.insert(moves.begin(), node);
  }
  std::vector<Origin> origins;
  for (size_t first = 0; first <= moves.size(); ++first) {
    const ValueId source = first < moves.size() ? moves[first]->inputs[0] : id;
    std::optional<StridedView> view = StridedView::Whole(graph.Type(source).elements());
    bool copies = false;
    for (size_t i = first; view && i < moves.size(); ++i) {
      const TypedNode& move = *moves[i];
      if (IsOp(move, "reshape2")) continue;
      copies = true;
      view = IsOp(move, "expand_v2")
                 ? Expanded(*view, move)
                 : view->Transposed(move.problem.input().shape, move.problem.attrs.IntList("axis"));
    }
    if (view) origins.push_back({source, *view, copies});
  }
  return origins;
}

struct Match {
  const Origin* origin;
  Dims shape;  // In the order's axes.
};

// Finds the earliest origin that holds `wanted`, a [batch, keys, heads, depth], in this order.
std::optional<Match> Find(const Rewriter& graph, const std::vector<Origin>& origins,
                          const Dims& wanted, const KeyOrder& order) {
  for (const Origin& origin : origins) {
    const std::optional<Dim> heads =
        ExactQuotient(graph.Type(origin.id).elements(), wanted[0] * wanted[1] * wanted[3]);
    const std::optional<Dim> group = heads ? ExactQuotient(wanted[2], *heads) : std::nullopt;
    if (!group) continue;
    Dims shape = wanted;
    shape[order.batch] = wanted[0];
    shape[order.position] = wanted[1];
    shape[order.head] = *heads;
    const Dims strides = RowMajorStrides(shape);
    const StridedView stored(
        0, {wanted[0], wanted[1], *heads, *group, wanted[3]},
        {strides[order.batch], strides[order.position], strides[order.head], 0, 1});
    if (origin.view == stored) return Match{&origin, shape};
  }
  return {};
}

}  // namespace

Values ReadKeysInPlace(Rewriter& graph, const TypedNode& node) {
  const SymbolicProblem& problem = node.problem;
  if (!IsOp(node, "attention") || problem.Find("K") < 0 ||
      problem.attrs.Find("kv_order") != nullptr ||
      !AlwaysEqual(problem.input(0).shape[2], problem.input(1).shape[2])) {
    return {};
  }
  const std::vector<Origin> keys = OriginsOf(graph, node.inputs[1]);
  const std::vector<Origin> values = OriginsOf(graph, node.inputs[2]);
  const KeyOrder* best = nullptr;
  std::optional<Match> best_k;
  std::optional<Match> best_v;
  for (const KeyOrder& order : kKeyOrders) {
    std::optional<Match> k = Find(graph, keys, problem.input(1).shape, order);
    std::optional<Match> v = Find(graph, values, problem.input(2).shape, order);
    if (!k || !v || !(k->origin->saves_a_copy || v->origin->saves_a_copy) ||
        !AlwaysEqual(k->shape[order.head], v->shape[order.head]) ||
        (best_k && best_k->origin <= k->origin)) {
      continue;
    }
    best = &order;
    best_k = std::move(k);
    best_v = std::move(v);
  }
  if (!best_k || !best_v) return {};
  Values inputs = {node.inputs[0], graph.Reshape(best_k->origin->id, best_k->shape),
                   graph.Reshape(best_v->origin->id, best_v->shape)};
  for (const char* slot : {"Mask", "Keep", "Lengths"}) {
    const int at = problem.Find(slot);
    inputs.push_back(at < 0 ? kNoValue : node.inputs[at]);
  }
  Attributes attrs = problem.attrs;
  attrs.Set("kv_order", std::string(best->name));
  return {graph.Emit("attention", inputs, attrs)};
}

}  // namespace opserve
