#include "core/compiler/block_choice.h"

#include <algorithm>
#include <utility>

#include "core/compiler/conv_blocks.h"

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
bool IsFaster(const ConvBlock& block, const KernelChoices& fused, const BoundGraph& graph) {
  const Candidate& first = fused.options.front().candidate;
  if (first.provider->is_reference() || fused.fallback) return false;
  const Layout layout = first.tactic.outputs[0];
  bool measured = !fused.estimated;
  double parts_seconds = 0;
  for (const size_t part : block.parts) {
    const KernelChoices& choices = graph.nodes[part].op->choices;
    measured = measured && !choices.estimated;
    parts_seconds += SecondsOf(choices, layout);
  }
  // A part that is timed alone finds its input in a nearer cache than it would inside the model.
  constexpr double kInModelSlowdown = 1.15;
  return measured ? SecondsOf(fused, layout) <
                        parts_seconds * (block.likely_faster ? kInModelSlowdown : 1)
                  : block.likely_faster;
}

}  // namespace

absl::Status ChooseBlocks(BoundGraph& graph, const CompileContext& context) {
  ABSL_ASSIGN_OR_RETURN(const OpSchema* const schema, context.platform.ops().Find("conv_block"));
  const auto has_kernel = [&](const Problem& problem) { return CanFuse(problem, context); };
  std::vector<ConvBlock> blocks = FindConvBlocks(graph, *schema, has_kernel);
  for (ConvBlock& block : blocks) {
    BoundNode& last = graph.nodes[block.parts.back()];
    const absl::StatusOr<const BoundOp*> fused = graph.AddOp(
        KernelQuery(std::move(block.problem), graph.FreeSizesOf(block.inputs, last.outputs)),
        context);
    // If the block's tactics are all banned or have all failed, the parts still run one by one.
    if (!fused.ok() || !IsFaster(block, (*fused)->choices, graph)) continue;
    last.label =
        graph.Keep(absl::StrCat(graph.nodes[block.parts.front()].label, " to ", last.label));
    last.inputs = graph.Keep(std::move(block.inputs));
    for (const size_t part : block.parts) graph.nodes[part].op = nullptr;
    last.op = *fused;
  }
  if (!blocks.empty()) std::erase_if(graph.nodes, [](const BoundNode& node) { return !node.op; });
  return absl::OkStatus();
}

}  // namespace opserve
