#include "core/compiler/kernel_assignment.h"

namespace opserve {
namespace {

std::vector<LayoutOption> LayoutOptionsOf(const TypedNode& node, const KernelChoices& choices) {
  if (node.view) return {{{node.view->input}, {node.view->output}}};
  if (choices.options.empty()) {
    const Tactic plain = TacticInLayout("", node.problem, Layout::kPlain);
    return {{plain.inputs, plain.outputs}};
  }
  std::vector<LayoutOption> options;
  for (const KernelOption& option : choices.options) {
    const Tactic& tactic = option.candidate.tactic;
    options.push_back({tactic.inputs, tactic.outputs, option.seconds});
  }
  return options;
}

}  // namespace

std::vector<std::vector<LayoutOption>> KernelAssignment::LayoutOptions(
    const TypedGraph& graph) const {
  std::vector<std::vector<LayoutOption>> options;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    options.push_back(LayoutOptionsOf(graph.nodes[i], choices[i]));
  }
  return options;
}

}  // namespace opserve
