#include "core/compiler/passes/partition.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"

namespace opserve {
namespace {

constexpr int kNoSegment = -1;

std::vector<ValueId> PlanTimeInputs(const Node& node) {
  std::vector<ValueId> inputs;
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    const std::vector<SlotSpec>& slots = node.schema->inputs();
    if (slot < slots.size() && !slots[slot].is(kPlanTime)) continue;
    inputs.insert(inputs.end(), node.inputs[slot].begin(), node.inputs[slot].end());
  }
  return inputs;
}

// Also records the segment that computes each value.
std::vector<Segment> Cut(const Graph& graph, std::vector<int>& segment_of) {
  std::vector<bool> from_data(graph.values.size());
  for (const ValueId input : graph.inputs) from_data[input] = true;
  std::vector<Segment> segments;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const auto pending = [&](ValueId id) {
      return from_data[id] && segment_of[id] == std::ssize(segments) - 1;
    };
    const bool beside_eager =
        node.schema->eager() || (index > 0 && graph.nodes[index - 1].schema->eager());
    if (segments.empty() || beside_eager || std::ranges::any_of(PlanTimeInputs(node), pending)) {
      segments.push_back({.begin = index});
    }
    segments.back().end = index + 1;
    const bool reads_data = !node.schema->reads_types_only() &&
                            std::ranges::any_of(std::views::join(node.inputs),
                                                [&](ValueId id) { return from_data[id]; });
    for (const ValueId output : std::views::join(node.outputs)) {
      from_data[output] = reads_data || !node.schema->folds();
      segment_of[output] = static_cast<int>(segments.size()) - 1;
    }
  }
  return segments;
}

// The values whose elements the segment's shape rules need, directly or through folded ops.
absl::flat_hash_set<ValueId> NeededByValue(const Graph& graph, const Segment& segment) {
  absl::flat_hash_set<ValueId> needed;
  for (size_t index = segment.end; index-- > segment.begin;) {
    const Node& node = graph.nodes[index];
    for (const ValueId input : PlanTimeInputs(node)) needed.insert(input);
    if (node.schema->reads_types_only() ||
        std::ranges::none_of(std::views::join(node.outputs),
                             [&](ValueId id) { return needed.contains(id); })) {
      continue;
    }
    for (const ValueId input : std::views::join(node.inputs)) needed.insert(input);
  }
  return needed;
}

}  // namespace

std::vector<Segment> Partition(const Graph& graph) {
  std::vector<int> segment_of(graph.values.size(), kNoSegment);
  std::vector<Segment> segments = Cut(graph, segment_of);
  std::vector<bool> exported(graph.values.size());
  const auto export_value = [&](ValueId id) {
    if (segment_of[id] != kNoSegment && !exported[id])
      segments[segment_of[id]].outputs.push_back(id);
    exported[id] = true;
  };
  for (const ValueId output : graph.outputs) export_value(output);
  for (int index = 0; index < std::ssize(segments); ++index) {
    Segment& segment = segments[index];
    const absl::flat_hash_set<ValueId> by_value = NeededByValue(graph, segment);
    absl::flat_hash_set<ValueId> seen;
    for (size_t node = segment.begin; node < segment.end; ++node) {
      for (const ValueId input : std::views::join(graph.nodes[node].inputs)) {
        if (segment_of[input] == index || !seen.insert(input).second) continue;
        segment.inputs.push_back({input, by_value.contains(input)});
        export_value(input);
      }
    }
  }
  return segments;
}

}  // namespace opserve
