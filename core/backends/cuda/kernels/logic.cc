// Comparisons, operations on bits, and choosing by a condition.

#include "core/backends/cuda/kernels/logic.h"

#include <algorithm>

#include "core/backends/cuda/kernels/provider.h"
#include "core/backends/cuda/kernels/strides.h"

namespace opserve::cuda {
namespace {

bool Supports(const Problem& problem, Layout layout) {
  return std::ranges::all_of(problem.inputs, [&](const Operand& input) {
    return FitsIndexer(BroadcastRange(input.type.shape, problem.output().shape, layout));
  });
}

Source SourceOf(const Problem& problem, size_t input, Layout layout) {
  const TensorType& output = problem.output();
  return MakeSource(BroadcastRange(problem.input(input).shape, output.shape, layout),
                    PackWidthOf(output.dtype));
}

std::unique_ptr<Kernel> MakeLogicKernel(LogicOp op, const Problem& problem, Layout layout) {
  const LogicArgs logic{.op = op,
                        .dtype = problem.dtype(),
                        .dtype_mask = ~uint64_t{0} >> (64 - 8 * SizeOf(problem.dtype())),
                        .count = problem.output().elements(),
                        .x = SourceOf(problem, 0, layout),
                        .y = SourceOf(problem, 1, layout)};
  return MakeLauncher([logic](const KernelArgs& args, const Launch& launch) {
    LogicArgs bound = logic;
    bound.x.data = args.inputs[0];
    bound.y.data = args.inputs[1];
    bound.output = args.outputs[0];
    LaunchLogic(launch, bound);
  });
}

template <LogicOp kOp>
KernelOr Prepare(const Problem& problem, Layout layout, const PrepareContext& /*context*/) {
  const bool zeros = kOp == LogicOp::kShiftInSign && !problem.attrs.Bool("is_arithmetic");
  return MakeLogicKernel(zeros ? LogicOp::kShiftInZeros : kOp, problem, layout);
}

KernelOr PrepareWhere(const Problem& problem, Layout layout, const PrepareContext& /*context*/) {
  const WhereArgs where{.element_bytes = static_cast<int>(SizeOf(problem.output().dtype)),
                        .count = problem.output().elements(),
                        .condition = SourceOf(problem, 0, layout),
                        .x = SourceOf(problem, 1, layout),
                        .y = SourceOf(problem, 2, layout)};
  return MakeLauncher([where](const KernelArgs& args, const Launch& launch) {
    WhereArgs bound = where;
    bound.condition.data = args.inputs[0];
    bound.x.data = args.inputs[1];
    bound.y.data = args.inputs[2];
    bound.output = args.outputs[0];
    LaunchWhere(launch, bound);
  });
}

template <LogicOp kOp>
void AddLogic(KernelList& list, std::string_view op, std::span<const DType> dtypes) {
  Add(list, op, dtypes, {op, Supports, Prepare<kOp>});
}

}  // namespace

void AddLogicKernels(KernelList& list) {
  static constexpr std::array kBoolOnly = {DType::kBool};
  AddLogic<LogicOp::kEqual>(list, "equal", kAllDTypes);
  AddLogic<LogicOp::kNotEqual>(list, "not_equal", kAllDTypes);
  AddLogic<LogicOp::kLess>(list, "less_than", kAllDTypes);
  AddLogic<LogicOp::kLessEqual>(list, "less_equal", kAllDTypes);
  AddLogic<LogicOp::kGreater>(list, "greater_than", kAllDTypes);
  AddLogic<LogicOp::kGreaterEqual>(list, "greater_equal", kAllDTypes);
  AddLogic<LogicOp::kAnd>(list, "bitwise_and", kIntegersAndBool);
  AddLogic<LogicOp::kOr>(list, "bitwise_or", kIntegersAndBool);
  AddLogic<LogicOp::kXor>(list, "bitwise_xor", kIntegersAndBool);
  AddLogic<LogicOp::kShiftLeft>(list, "bitwise_left_shift", kIntegers);
  AddLogic<LogicOp::kShiftInSign>(list, "bitwise_right_shift", kIntegers);
  Add(list, "where", kBoolOnly, {"where", Supports, PrepareWhere});
}

}  // namespace opserve::cuda
