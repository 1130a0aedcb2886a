#include "core/compiler/conv_blocks.h"

#include <algorithm>
#include <utility>

#include "core/ops/conv.h"
#include "core/ops/conv_block.h"

namespace opserve {
namespace {

constexpr size_t kWorthMeasuringBytes = 512 << 10;
constexpr size_t kLikelyFasterBytes = 1536 << 10;
constexpr int kNoNode = -1;

bool IsDepthwise(const Problem& problem) {
  return FitsConvBlock(problem, /*last=*/true) && problem.input(1).shape[1] == 1 &&
         problem.attrs.Int("groups") > 1;
}

// Neighbouring threads both compute the image rows at their border, so the first convolution of a
// block must be cheap.
bool IsCheapToRecompute(const Problem& problem) {
  const Shape& filter = problem.input(1).shape;
  return problem.attrs.Int("groups") == 1 && (filter[2] * filter[3] == 1 || filter[1] <= 4);
}

bool IsPointwise(const Problem& problem) {
  return problem.attrs.Int("groups") == 1 && ProductAfter(problem.input(1).shape, 1) == 1 &&
         problem.attrs.IntList("strides") == Ints{1, 1} &&
         problem.attrs.IntList("paddings") == Ints(4, 0);
}

ConvBlock Join(const BoundGraph& graph, std::vector<size_t> parts, const OpSchema& schema) {
  std::vector<const Problem*> problems;
  std::vector<ValueId> inputs = {graph.nodes[parts.front()].inputs[0]};
  for (const size_t part : parts) {
    const BoundNode& node = graph.nodes[part];
    problems.push_back(&node.problem());
    inputs.insert(inputs.end(), node.inputs.begin() + 1, node.inputs.end());
  }
  return {JoinConvBlock(problems, schema), std::move(inputs), std::move(parts)};
}

}  // namespace

std::vector<ConvBlock> FindConvBlocks(const BoundGraph& graph, const OpSchema& schema,
                                      absl::FunctionRef<bool(const Problem&)> has_kernel) {
  const auto has_depthwise = [](const auto& op) { return IsDepthwise(op->query.problem); };
  if (std::ranges::none_of(graph.ops, has_depthwise)) return {};
  const std::vector<int> uses = graph.CountUses(graph.nodes);
  // These are set only for a value that one convolution reads as its image, and nothing else reads.
  std::vector<int> producers(graph.values.size(), kNoNode);
  std::vector<int> readers(graph.values.size(), kNoNode);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const BoundNode& node = graph.nodes[index];
    if (!FitsConvBlock(node.problem(), /*last=*/true) || node.op->query.reference_only) continue;
    if (node.problem().math.approximates()) continue;
    if (uses[node.inputs[0]] == 1) readers[node.inputs[0]] = index;
    if (uses[node.outputs[0]] == 1 && FitsConvBlock(node.problem(), /*last=*/false)) {
      producers[node.outputs[0]] = index;
    }
  }

  std::vector<ConvBlock> blocks;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const BoundNode& node = graph.nodes[index];
    if (!IsDepthwise(node.problem()) || node.op->query.reference_only) continue;
    std::vector<size_t> parts = {index};
    size_t intermediate_bytes = 0;
    if (const int before = producers[node.inputs[0]];
        before != kNoNode && IsCheapToRecompute(graph.nodes[before].problem())) {
      parts.insert(parts.begin(), before);
      intermediate_bytes += node.problem().input().bytes();
    }
    if (const int after = readers[node.outputs[0]]; after != kNoNode &&
                                                    producers[node.outputs[0]] != kNoNode &&
                                                    IsPointwise(graph.nodes[after].problem())) {
      parts.push_back(after);
      intermediate_bytes += node.problem().output().bytes();
    }
    if (intermediate_bytes < kWorthMeasuringBytes) continue;
    ConvBlock block = Join(graph, std::move(parts), schema);
    if (!has_kernel(block.problem)) continue;
    block.likely_faster = intermediate_bytes >= kLikelyFasterBytes;
    producers[graph.nodes[block.parts.back()].outputs[0]] = kNoNode;
    blocks.push_back(std::move(block));
  }
  return blocks;
}

}  // namespace opserve
