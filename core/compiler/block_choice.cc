#include "core/compiler/block_choice.h"

#include <algorithm>
#include <utility>

#include "core/compiler/passes/conv_blocks.h"

namespace opserve {
namespace {

// The time of the fastest option that writes `layout`, or of the fastest of all if none does. An
// option in another layout would also cost reorders, so it is no fair comparison.
double SecondsOf(const KernelChoices& choices, Layout layout) {
  const auto rank = [layout](const KernelOption& option) {
    return std::pair(option.candidate.tactic.outputs[0] != layout, option.seconds);
  };
  return std::ranges::min_element(choices.options, {}, rank)->seconds;
}

// Compares the fused block with its parts by measured times, or else by the pass's estimate.
bool IsFaster(const ConvBlock& block, const KernelChoices& fused,
              const std::vector<KernelChoices>& choices) {
  const Candidate& first = fused.options.front().candidate;
  if (first.provider->is_reference() || fused.fallback) return false;
  const Layout layout = first.tactic.outputs[0];
  bool measured = !fused.estimated;
  double parts_seconds = 0;
  for (const size_t part : block.parts) {
    measured = measured && !choices[part].estimated;
    parts_seconds += SecondsOf(choices[part], layout);
  }
  // A part that is timed alone finds its input in a nearer cache than it would inside the model.
  constexpr double kInModelSlowdown = 1.15;
  return measured ? SecondsOf(fused, layout) <
                        parts_seconds * (block.likely_faster ? kInModelSlowdown : 1)
                  : block.likely_faster;
}

}  // namespace

absl::Status ChooseBlocks(TypedGraph& graph, std::vector<KernelChoices>& choices,
                          const CompileContext& context) {
  ABSL_ASSIGN_OR_RETURN(const OpSchema* const schema, context.platform.ops().Find("conv_block"));
  const auto has_kernel = [&](const Problem& problem) { return CanFuse(problem, context); };
  for (ConvBlock& block : FindConvBlocks(graph, *schema, has_kernel)) {
    ABSL_RETURN_IF_ERROR(context.cancellation.Check());
    absl::StatusOr<KernelChoices> fused = ChooseKernels(block.node.problem, context);
    // If the block's tactics are all banned or have all failed, the parts still run one by one.
    if (absl::IsFailedPrecondition(fused.status()) || absl::IsInternal(fused.status())) continue;
    ABSL_RETURN_IF_ERROR(WithContext(fused.status(), block.node.label));
    if (!IsFaster(block, *fused, choices)) continue;
    for (const size_t part : block.parts) graph.nodes[part].outputs.clear();
    graph.nodes[block.parts.back()] = std::move(block.node);
    choices[block.parts.back()] = *std::move(fused);
  }

  size_t kept = 0;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (graph.nodes[i].outputs.empty()) continue;
    std::swap(graph.nodes[kept], graph.nodes[i]);
    std::swap(choices[kept++], choices[i]);
  }
  graph.nodes.resize(kept);
  choices.resize(kept);
  return absl::OkStatus();
}

}  // namespace opserve
