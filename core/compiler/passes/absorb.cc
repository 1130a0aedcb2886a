#include "core/compiler/passes/absorb.h"

#include <utility>

namespace opserve {

absl::Status AbsorbPointwiseOps(TypedGraph& graph, Absorber absorb) {
  const std::vector<int> uses = graph.CountUses();
  std::vector<TypedNode*> producers(graph.values.size());
  for (TypedNode& node : graph.nodes) {
    const size_t sides = node.problem.pointwise ? node.inputs.size() : 0;
    for (size_t side = 0; side < sides; ++side) {
      TypedNode* const producer = producers[node.inputs[side]];
      if (producer == nullptr || producer->view || producer->outputs.size() != 1 ||
          uses[node.inputs[side]] != 1 ||
          producer->problem.output().shape != node.problem.output().shape) {
        continue;
      }
      Pointwise step = node.problem.epilogue.front();
      step.operand = step.binary() && side == 0 ? 1 : 0;
      step.reversed = side == 1 && !step.commutes();
      ABSL_ASSIGN_OR_RETURN(const bool absorbed, absorb(*producer, step, node));
      if (!absorbed) continue;
      // The merged op takes the consumer's position, where the other operand has been computed too.
      producer->outputs = node.outputs;
      node = std::exchange(*producer, {});
      break;
    }
    for (const ValueId output : node.outputs) producers[output] = &node;
  }
  graph.RemoveDeadNodes();
  return absl::OkStatus();
}

}  // namespace opserve
