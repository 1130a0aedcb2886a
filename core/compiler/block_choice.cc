#include "core/compiler/block_choice.h"

#include <algorithm>
#include <utility>

#include "core/compiler/passes/conv_blocks.h"

namespace opserve {
namespace {

// In the block's layout if it has that, since another would cost reorders too.
double SecondsOf(const Choices& choices, Layout layout) {
  const auto rank = [layout](const Choices::Option& option) {
    return std::pair(option.candidate.tactic.outputs[0] != layout, option.seconds);
  };
  return std::ranges::min_element(choices.options, {}, rank)->seconds;
}

bool Wins(const ConvBlock& block, const Choices& joined, const std::vector<Choices>& choices) {
  const Candidate& first = joined.options.front().candidate;
  if (first.provider->is_reference() || joined.fallback) return false;
  const Layout layout = first.tactic.outputs[0];
  bool measured = !joined.estimated;
  double apart = 0;
  for (const size_t part : block.parts) {
    measured = measured && !choices[part].estimated;
    apart += SecondsOf(choices[part], layout);
  }
  // Timed alone, a part finds its input in a nearer cache than it would in the model.
  constexpr double kInModel = 1.15;
  return measured ? SecondsOf(joined, layout) < apart * (block.likely_faster ? kInModel : 1)
                  : block.likely_faster;
}

}  // namespace

absl::Status ChooseBlocks(TypedGraph& graph, std::vector<Choices>& choices,
                          const PlanContext& context) {
  ABSL_ASSIGN_OR_RETURN(const OpSchema* const schema, context.platform.ops().Find("conv_block"));
  const auto has_kernel = [&](const Problem& problem) { return CanFuse(problem, context); };
  for (ConvBlock& block : FindConvBlocks(graph, *schema, has_kernel)) {
    ABSL_RETURN_IF_ERROR(context.cancellation.Check());
    absl::StatusOr<Choices> joined = ChooseKernels(block.node.problem, context);
    // The parts can run where the block's tactics are all banned, or have all failed.
    if (absl::IsFailedPrecondition(joined.status()) || absl::IsInternal(joined.status())) continue;
    ABSL_RETURN_IF_ERROR(WithContext(joined.status(), block.node.label));
    if (!Wins(block, *joined, choices)) continue;
    for (const size_t part : block.parts) graph.nodes[part].outputs.clear();
    graph.nodes[block.parts.back()] = std::move(block.node);
    choices[block.parts.back()] = *std::move(joined);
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
