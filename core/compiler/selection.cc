#include "core/compiler/selection.h"

#include <utility>

#include "core/compiler/block_choice.h"

namespace opserve {

std::vector<const CacheLookup*> Selection::Lookups() const {
  std::vector<const CacheLookup*> lookups;
  for (const auto& op : graph.ops) {
    const std::optional<CacheLookup>& lookup = op->choices.lookup;
    if (lookup && lookup->outcome != LookupOutcome::kOff) lookups.push_back(&*lookup);
  }
  if (alternatives) lookups.push_back(&alternatives->lookup);
  return lookups;
}

absl::StatusOr<Selection> Select(const CompiledGraph& compiled, const Sizes& sizes,
                                 const CompileContext& context, const BoundOps* previous) {
  Selection selection;
  BoundGraph& graph = selection.graph;
  ABSL_ASSIGN_OR_RETURN(graph, BoundGraph::Create(compiled, sizes, context, previous));
  ABSL_RETURN_IF_ERROR(ChooseBlocks(graph, context));
  ReorderTimes reorders(graph, context);
  selection.assignment = {graph.nodes, reorders.Choose()};
  ABSL_ASSIGN_OR_RETURN(selection.alternatives,
                        SelectFastestPlan(graph, reorders, context, selection.assignment));
  for (const Reorder& reorder : selection.assignment.layouts.reorders) {
    // If it has no kernel, BuildPlan says so, and names the op that needs it.
    AddReorderOp(reorder, graph, context).IgnoreError();
  }
  return selection;
}

}  // namespace opserve
