// Rules that merge several copies of an image's channels into one copy.

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "core/compiler/passes/rewrite_rules.h"
#include "core/compiler/passes/strided_view.h"
#include "core/ops/resize.h"
#include "core/ops/sampling.h"

namespace opserve {
namespace {

bool AlongChannels(const TypedNode& node, std::string_view op) {
  return IsOp(node, op) && node.problem.input().rank() == 4 && node.problem.attrs.Int("axis") == 1;
}

// If the node slices an image along the channel axis only, returns the first channel and the number
// of channels.
std::optional<std::pair<int64_t, int64_t>> ChannelRange(const TypedNode& node) {
  if (!IsOp(node, "slice") && !IsOp(node, "strided_slice")) return {};
  Dims shape = node.problem.input().shape;
  const std::optional<Box> box = BoxOf(node, node.outputs[0]);
  if (!box || shape.size() != 4 || !box->firsts[1].is_constant() || !box->sizes[1].is_constant() ||
      box->sizes[1] == 0) {
    return {};
  }
  shape[1] = box->sizes[1];
  if (!std::ranges::equal(shape, node.problem.output().shape, AlwaysEqual)) return {};
  return std::pair(box->firsts[1].Pin(), shape[1].Pin());
}

// Whether a nearest-neighbour resize repeats each pixel along the height (0) or the width (1).
bool RepeatsPixels(const Problem& problem, size_t dimension) {
  constexpr int64_t kMaxSide = 1 << 14;
  const int64_t from = problem.input().shape[2 + dimension];
  const int64_t to = problem.output().shape[2 + dimension];
  if (from <= 0 || to < from || to % from != 0 || to > kMaxSide) return false;
  const auto repeats = [&](const auto& tap_of) {
    int64_t position = 0;
    while (position < to && tap_of(position).low == position / (to / from)) ++position;
    return position == to;
  };
  if (problem.schema->name() != "resize") {
    const ResizeParams resize(problem);
    return repeats([&](int64_t position) { return resize.TapOf(dimension, position); });
  }
  const AxisSampler axis(problem, dimension);
  return axis.nearest() && axis.has_two_taps() &&
         repeats([&](int64_t position) { return axis.TapOf(position); });
}

// Whether the node is a nearest-neighbour resize by whole factors. That depends on how positions
// round, so it is checked again for each shape.
bool IsIntegerUpsample(const TypedNode* node) {
  if (node == nullptr || (!IsOp(*node, "resize") && !IsOp(*node, "nearest_interp_v2")))
    return false;
  Problem example = ExampleOf(node->problem);
  example.inputs[0].constant = Tensor();
  const auto repeats = [example](std::span<const int64_t> sides) {
    Problem problem = example;
    std::copy_n(sides.begin(), 2, problem.inputs[0].type.shape.begin() + 2);
    std::copy_n(sides.begin() + 2, 2, problem.outputs[0].shape.begin() + 2);
    return RepeatsPixels(problem, 0) && RepeatsPixels(problem, 1) ? 1 : 0;
  };
  const Dims& from = node->problem.input().shape;
  const Dims& to = node->problem.output().shape;
  return Apply("repeats " + ToString(example), {from[2], from[3], to[2], to[3]}, repeats) == Dim(1);
}

// The slices of one image's channels.
struct ChannelSlices {
  std::map<int64_t, int64_t> sizes;  // By first channel.
  bool overlap = false;
  bool tried = false;
  std::map<int64_t, ValueId> pieces;  // The split's outputs, once it has been emitted.
  ValueId first_taken = kNoValue;

  void Split(Rewriter& graph, ValueId image) {
    Ints sections;
    int64_t next = 0;
    for (const auto& [first, size] : sizes) {
      if (first != next) return;
      sections.push_back(size);
      next += size;
    }
    if (overlap || !AlwaysEqual(next, graph.ShapeOf(image)[1])) return;
    const Values results =
        graph.EmitAll("split", {image}, {{"axis", 1}, {"sections", sections}}, sections.size());
    for (const auto& [first, size] : sizes) pieces.emplace(first, results[pieces.size()]);
  }
};

}  // namespace

Rewriter::Rule MergeSlicesIntoSplit(const TypedGraph& whole) {
  absl::flat_hash_map<ValueId, std::shared_ptr<ChannelSlices>> by_image;
  absl::flat_hash_map<ValueId, std::shared_ptr<ChannelSlices>> by_result;
  for (const TypedNode& node : whole.nodes) {
    const auto range = ChannelRange(node);
    if (!range) continue;
    std::shared_ptr<ChannelSlices>& slices = by_image[node.inputs[0]];
    if (slices == nullptr) slices = std::make_shared<ChannelSlices>();
    if (!slices->sizes.insert(*range).second) slices->overlap = true;
    by_result[node.outputs[0]] = slices;
  }
  return [by_result = std::move(by_result)](Rewriter& graph, const TypedNode& node) -> Values {
    const auto found = by_result.find(node.outputs[0]);
    const auto range = ChannelRange(node);
    if (found == by_result.end() || !range) return {};
    ChannelSlices& slices = *found->second;
    if (!std::exchange(slices.tried, true)) {
      slices.Split(graph, node.inputs[0]);
    } else if (slices.first_taken == kNoValue || graph.Uses(slices.first_taken) == 0) {
      return {};  // The rewriter has rejected the split.
    }
    if (slices.pieces.empty()) return {};
    if (slices.first_taken == kNoValue) slices.first_taken = slices.pieces.at(range->first);
    return {slices.pieces.at(range->first)};
  };
}

Values FuseInterleave(Rewriter& graph, const TypedNode& node) {
  const bool shuffles = AlongChannels(node, "shuffle");
  if (!shuffles && !AlongChannels(node, "split")) return {};
  const TypedNode* const source =
      graph.SoleProducer(node.inputs[0], shuffles ? "concat" : "interleave");
  if (source == nullptr || source->outputs.size() != 1) return {};
  if (shuffles && (!AlongChannels(*source, "concat") ||
                   node.problem.attrs.Int("group") != std::ssize(source->inputs))) {
    return {};
  }
  Dims sections;
  for (const SymbolicType& output : node.problem.outputs) sections.push_back(output.shape[1]);
  return graph.EmitAll("interleave", source->inputs, {{"sections", sections}}, sections.size());
}

Values FuseUpsampleConcat(Rewriter& graph, const TypedNode& node) {
  if (!AlongChannels(node, "concat")) return {};
  Values inputs = node.inputs;
  for (ValueId& input : inputs) {
    if (const TypedNode* resize = graph.SoleProducer(input); IsIntegerUpsample(resize)) {
      input = resize->inputs[0];
    }
  }
  if (inputs == node.inputs) return {};
  const Dims& shape = node.problem.output().shape;
  return {graph.Emit("concat_enlarged", inputs, {{"size", Dims{shape[2], shape[3]}}})};
}

}  // namespace opserve
