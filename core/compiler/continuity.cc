#include "core/compiler/continuity.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string_view>
#include <vector>

namespace opserve {
namespace {

// What a value owes to the products before it.
struct Influence {
  bool inexact = false;
  const Node* decision = nullptr;
};

bool Multiplies(const Node& node) {
  const auto has_product = [](const auto& body) {
    return std::ranges::any_of(body->nodes, Multiplies);
  };
  return node.schema->tunable() || node.schema->has(kHeavy) ||
         std::ranges::any_of(node.bodies, has_product);
}

// Whether the op turns its inputs into indices, or into a number of results.
bool Decides(const Node& node, size_t output_slot) {
  const std::string& op = node.schema->name();
  if (op == "arg_max" || op == "arg_min") return true;
  if (op == "argsort" || op.starts_with("top_k")) return output_slot > 0;
  return node.schema->eager() && node.bodies.empty();
}

bool ReadsOnlySizes(const Node& node) {
  constexpr auto kOps = std::to_array<std::string_view>(
      {"shape", "shape64", "size", "numel", "fill_any_like", "fill_constant_batch_size_like"});
  return std::ranges::count(kOps, node.schema->name()) > 0;
}

}  // namespace

absl::Status CheckOutputsAreContinuous(const Graph& graph) {
  std::vector<Influence> influences(graph.values.size());
  for (const Node& node : graph.nodes) {
    Influence read;
    for (const ValueId input : std::views::join(node.inputs)) {
      if (input == kNoValue) continue;
      read.inexact |= influences[input].inexact && !ReadsOnlySizes(node);
      if (read.decision == nullptr) read.decision = influences[input].decision;
    }
    for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
      const bool decides = read.decision == nullptr && read.inexact && Decides(node, slot);
      for (const ValueId output : node.outputs[slot]) {
        if (output == kNoValue) continue;
        influences[output] = {read.inexact || Multiplies(node), decides ? &node : read.decision};
      }
    }
  }
  for (const ValueId output : graph.outputs) {
    if (const Node* const decision = influences[output].decision) {
      return InvalidArgument("max_error cannot bound output ", Quote(graph.values[output].name),
                             ": the smallest error can change what ", decision->label,
                             " decides; load the model with a fetch of the values before that op");
    }
  }
  return absl::OkStatus();
}

}  // namespace opserve
