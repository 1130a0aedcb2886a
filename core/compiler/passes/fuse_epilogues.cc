#include "core/compiler/passes/fuse_epilogues.h"

#include <utility>

#include "core/compiler/passes/absorb.h"

namespace opserve {
namespace {

// Turns adding or multiplying by a constant scalar into a linear step, which needs no operand.
Pointwise InlineScalar(const Pointwise& step, const SymbolicOperand& operand) {
  using Kind = Pointwise::Kind;
  if (!operand.constant || operand.type.elements() != 1 || !IsFloat(operand.type.dtype))
    return step;
  if (step.kind == Kind::kAdd) return {Kind::kLinear, 1, operand.constant.FloatAt(0)};
  if (step.kind == Kind::kMul) return {Kind::kLinear, operand.constant.FloatAt(0), 0};
  return step;
}

}  // namespace

absl::Status FuseEpilogues(TypedGraph& graph, absl::FunctionRef<bool(const Problem&)> can_fuse) {
  return AbsorbPointwiseOps(
      graph,
      [&](TypedNode& producer, Pointwise step, const TypedNode& consumer) -> absl::StatusOr<bool> {
        TypedNode fused = producer;
        if (step.binary()) step = InlineScalar(step, consumer.problem.inputs[step.operand]);
        if (step.binary()) {
          const SymbolicOperand& operand = consumer.problem.inputs[step.operand];
          // Kernels tell from the sizes of 1 how an operand broadcasts, so those must not change.
          for (const Dim size : operand.type.shape) {
            if (size == 1) size.Pin();
          }
          fused.inputs.push_back(consumer.inputs[step.operand]);
          fused.problem.inputs.push_back({kEpilogueSlot, operand.type, operand.constant});
          step.operand = static_cast<int>(producer.inputs.size());
        }
        fused.problem.epilogue.push_back(step);
        if (!can_fuse(ExampleOf(fused.problem))) return false;
        producer = std::move(fused);
        return true;
      });
}

}  // namespace opserve
