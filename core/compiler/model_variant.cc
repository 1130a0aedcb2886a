#include "core/compiler/model_variant.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/base/suggest.h"
#include "core/graph/graph_builder.h"

namespace opserve {
namespace {

bool IsOp(const Node& node, std::string_view op) { return node.schema->name() == op; }

// Looks through the copies that only rename a value. Returns null for an input or a constant.
const Node* ProducerOf(const Graph& graph, ValueId& id) {
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::count(std::views::join(node.outputs), id) == 0) continue;
    if (!IsOp(node, "assign") || node.inputs[0].size() != 1) return &node;
    id = node.inputs[0][0];
  }
  return nullptr;
}

std::optional<int64_t> AppendedAxis(const Node& node, ValueId input, int64_t rank) {
  if (!IsOp(node, "concat") || node.inputs[0].size() != 2 || node.inputs[0][0] != input ||
      std::ranges::distance(std::views::join(node.inputs)) != 2) {
    return {};
  }
  const int64_t axis = node.attrs.Int("axis");
  if (axis < -rank || axis >= rank) return {};
  return axis < 0 ? axis + rank : axis;
}

// The input of a branch's body that stands for `id`, or kNoValue.
ValueId InputOfBranch(const Node& node, size_t branch, ValueId id) {
  const std::vector<ValueId>& given = node.inputs[1 + branch];
  const std::vector<ValueId>& taken = node.bodies[branch]->inputs;
  if (std::ranges::count(given, id) != 1 || given.size() != taken.size()) return kNoValue;
  return taken[std::ranges::find(given, id) - given.begin()];
}

bool IsBranch(const Node& node) {
  const auto gives_all = [&](const auto& body) {
    return body->outputs.size() == node.outputs[0].size();
  };
  return IsOp(node, "if") && node.bodies.size() == 2 && std::ranges::all_of(node.bodies, gives_all);
}

size_t PositionOf(const Node& branch, ValueId output) {
  return std::ranges::find(branch.outputs[0], output) - branch.outputs[0].begin();
}

// Makes a graph take and give one state with its growing axis first. The old values remain, as
// transposes of the new ones. Those that nothing else reads are pruned, and attention reads through
// the others.
class StateTransposer {
 public:
  StateTransposer(const OpSchema& transpose, const StateLink& link)
      : transpose_(transpose),
        link_(link),
        order_(AxisFirst(link.axis, link.rank)),
        back_(link.rank) {
    for (int64_t i = 0; i < link.rank; ++i) back_[order_[i]] = i;
  }

  // Replaces `input`, unless that is kNoValue. Returns the value that stands for `output`.
  ValueId Apply(Graph& graph, ValueId input, ValueId output) const {
    const ValueId stored_input = input == kNoValue ? kNoValue : ReplaceInput(graph, input);
    ValueId source = output;
    const Node* const producer = ProducerOf(graph, source);
    const ValueId stored = AddValue(graph, graph.values[output].name);
    if (producer == nullptr ||
        !(IsBranch(*producer) || AppendedAxis(*producer, input, link_.rank) == link_.axis)) {
      graph.nodes.push_back(Transpose(output, stored, order_));
      return stored;
    }
    const auto at = graph.nodes.begin() + (producer - graph.nodes.data());
    Node node = std::move(*at);
    std::vector<Node> nodes;
    if (IsBranch(node)) {
      ApplyToBranches(node, input, stored_input, PositionOf(node, source));
      node.outputs[0][PositionOf(node, source)] = stored;
    } else {
      const ValueId appended = AddValue(graph, "");
      nodes.push_back(Transpose(node.inputs[0][1], appended, order_));
      node.inputs[0] = {stored_input, appended};
      node.attrs.Set("axis", int64_t{0});
      node.outputs[0] = {stored};
    }
    nodes.push_back(std::move(node));
    nodes.push_back(Transpose(stored, source, back_));
    graph.nodes.insert(graph.nodes.erase(at), nodes.begin(), nodes.end());
    return stored;
  }

 private:
  static ValueId AddValue(Graph& graph, std::string name) {
    graph.values.push_back({.name = std::move(name)});
    return static_cast<ValueId>(graph.values.size() - 1);
  }

  ValueId ReplaceInput(Graph& graph, ValueId input) const {
    const ValueId stored = AddValue(graph, graph.values[input].name);
    if (std::optional<TensorType> type = graph.values[input].declared) {
      if (type->rank() == link_.rank) type->shape = Permute(type->shape, order_);
      graph.values[stored].declared = std::move(type);
    }
    std::ranges::replace(graph.inputs, input, stored);
    graph.nodes.insert(graph.nodes.begin(), Transpose(stored, input, back_));
    return stored;
  }

  void ApplyToBranches(Node& node, ValueId input, ValueId stored_input, size_t output) const {
    for (size_t branch = 0; branch < node.bodies.size(); ++branch) {
      Graph body = *node.bodies[branch];
      const ValueId inner = InputOfBranch(node, branch, input);
      const ValueId stored = Apply(body, inner, body.outputs[output]);
      body.outputs[output] = stored;
      RemoveUnneededNodes(body);
      if (inner != kNoValue) std::ranges::replace(node.inputs[1 + branch], input, stored_input);
      node.bodies[branch] = std::make_shared<Graph>(std::move(body));
    }
  }

  Node Transpose(ValueId from, ValueId to, const Ints& order) const {
    return {.schema = &transpose_,
            .attrs = transpose_.Resolve({{"axis", order}}).value(),
            .inputs = {{from}},
            .outputs = {{to}, {}},
            .label = "state " + Quote(link_.input)};
  }

  const OpSchema& transpose_;
  const StateLink& link_;
  Ints order_;
  Ints back_;
};

}  // namespace

std::string VariantSpec::ToString() const {
  std::string text;
  for (const std::string& name : fetch) absl::StrAppend(&text, name.size(), ":", name);
  for (const auto& [input, output, rank, axis] : state) {
    absl::StrAppend(&text, "/", input.size(), ":", input, output.size(), ":", output, " ", rank,
                    " ", axis);
  }
  return text;
}

absl::StatusOr<ValueId> FindOutput(const Graph& graph, const std::string& name) {
  Strings known;
  for (const ValueId id : graph.outputs) {
    if (known.emplace_back(graph.values[id].name) == name) return id;
  }
  return InvalidArgument(Quote(name), " is not an output of the model", Suggest(name, known));
}

// NOLINTNEXTLINE(misc-no-recursion): branches nest no deeper than --max-nesting.
std::optional<int64_t> GrowthAxis(const Graph& graph, ValueId input, ValueId output, int64_t rank) {
  const Node* const producer = ProducerOf(graph, output);
  if (producer == nullptr || input == kNoValue) return {};
  if (!IsBranch(*producer)) return AppendedAxis(*producer, input, rank);
  for (size_t branch = 0; branch < producer->bodies.size(); ++branch) {
    const Graph& body = *producer->bodies[branch];
    if (const std::optional<int64_t> axis =
            GrowthAxis(body, InputOfBranch(*producer, branch, input),
                       body.outputs[PositionOf(*producer, output)], rank)) {
      return axis;
    }
  }
  return {};
}

Ints AxisFirst(int64_t axis, int64_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  return order;
}

absl::StatusOr<Graph> MakeVariant(const Model& model, const VariantSpec& spec,
                                  const OpRegistry& ops) {
  ABSL_ASSIGN_OR_RETURN(const OpSchema* const transpose, ops.Find("transpose2"));
  Graph graph = model.graph();
  std::vector<ValueId> outputs;
  for (const std::string& name : spec.fetch) {
    const absl::StatusOr<ValueId> id = FindOutput(graph, name);
    if (!id.ok()) return WithContext(id.status(), "cannot fetch");
    if (std::ranges::count(outputs, *id) > 0)
      return InvalidArgument(Quote(name), " is fetched twice");
    outputs.push_back(*id);
  }
  for (const StateLink& link : spec.state) {
    ABSL_ASSIGN_OR_RETURN(ValueId id, FindOutput(graph, link.output));
    if (link.axis > 0)
      id = StateTransposer(*transpose, link).Apply(graph, model.FindSource(link.input), id);
    outputs.push_back(id);
  }
  graph.outputs = std::move(outputs);
  RemoveUnneededNodes(graph);
  return graph;
}

}  // namespace opserve
