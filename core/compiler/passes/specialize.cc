#include "core/compiler/passes/specialize.h"

#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace opserve {
namespace {

// Such as "op 3 (relu) on X=float32[2,3]".
std::string Describe(const Node& node, const TypedGraphBuilder& builder) {
  constexpr size_t kMaxLength = 400;
  std::string text = node.label;
  const char* separator = " on ";
  for (size_t slot = 0; slot < node.schema->inputs().size(); ++slot) {
    for (const ValueId input : node.inputs[slot]) {
      if (text.size() > kMaxLength) return text + ", ...";
      absl::StrAppend(&text, std::exchange(separator, ", "), node.schema->inputs()[slot].name, "=",
                      ToString(builder.value(input).type.WithLayout(Layout::kPlain)));
    }
  }
  return text;
}

}  // namespace

absl::StatusOr<TypedGraph> Specialize(const Graph& graph, const Segment& segment,
                                      std::span<const TypedValue> inputs, TypedGraphBuilder builder,
                                      const Cancellation& cancellation) {
  absl::flat_hash_map<ValueId, ValueId> typed;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [type, constant, elements] = inputs[i];
    ValueId& id = typed[segment.inputs[i].id];
    if (elements.empty()) {
      id = constant ? builder.AddConstant(constant) : builder.AddInput(type);
    } else {
      ABSL_ASSIGN_OR_RETURN(id, builder.AddList(type.Pin(), elements));
    }
  }
  for (size_t index = segment.begin; index < segment.end; ++index) {
    ABSL_RETURN_IF_ERROR(cancellation.Check());
    Node node = graph.nodes[index];
    for (ValueId& input : std::views::join(node.inputs)) input = typed.at(input);
    const absl::StatusOr<SlotValues> outputs = builder.AddOp(node);
    if (!outputs.ok()) return WithContext(outputs.status(), Describe(node, builder));
    for (size_t slot = 0; slot < outputs->size(); ++slot) {
      for (size_t i = 0; i < (*outputs)[slot].size(); ++i) {
        typed[node.outputs[slot][i]] = (*outputs)[slot][i];
      }
    }
  }
  std::vector<ValueId> outputs;
  for (const ValueId output : segment.outputs) outputs.push_back(typed.at(output));
  return std::move(builder).Finish(std::move(outputs));
}

}  // namespace opserve
