#include "core/graph/typed_graph.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace opserve {

ValueId TypedGraph::AddValue(TypedValue value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<int> TypedGraph::CountUses() const {
  std::vector<int> uses(values.size());
  for (const ValueId output : outputs) ++uses[output];
  for (const TypedNode& node : nodes) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  return uses;
}

void TypedGraph::RemoveDeadNodes() {
  std::vector<int> uses = CountUses();
  for (TypedNode& node : std::views::reverse(nodes)) {
    if (std::ranges::any_of(node.outputs, [&](ValueId output) { return uses[output] > 0; })) {
      continue;
    }
    for (const ValueId input : node.inputs) --uses[input];
    node.outputs.clear();
  }
  std::erase_if(nodes, [](const TypedNode& node) { return node.outputs.empty(); });
  for (size_t id = 0; id < values.size(); ++id) {
    if (uses[id] == 0) values[id].constant = Tensor();
  }
}

}  // namespace opserve
