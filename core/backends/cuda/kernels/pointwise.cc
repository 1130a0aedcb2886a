// Chains of pointwise steps, and casts.

#include "core/backends/cuda/kernels/pointwise.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/backends/cuda/kernels/provider.h"
#include "core/backends/cuda/kernels/strides.h"

namespace opserve::cuda {
namespace {

// A factor that overflows float32 would turn 0 into NaN.
bool SupportsStep(const Pointwise& step) {
  return step.kind == Pointwise::Kind::kClip || !std::isfinite(step.alpha) ||
         std::abs(step.alpha) <= std::numeric_limits<float>::max();
}

bool SupportsChain(const Problem& problem, Layout layout) {
  const TensorType& output = problem.output();
  const auto readable = [&](const Operand& input) {
    return input.type.dtype == output.dtype &&
           FitsIndexer(BroadcastRange(input.type.shape, output.shape, layout));
  };
  return problem.inputs.size() <= kMaxChainInputs && problem.epilogue.size() <= kMaxChainSteps &&
         std::ranges::all_of(problem.inputs, readable) &&
         std::ranges::all_of(problem.epilogue, SupportsStep);
}

template <typename Number>
Number ConvertParameter(double value) {
  if constexpr (std::is_integral_v<Number>) return LoadInt(DType::kFloat64, &value, 0);
  return static_cast<Number>(value);
}

template <typename Number>
KernelOr PrepareChain(const Problem& problem, Layout layout, const PrepareContext& /*context*/) {
  const TensorType& output = problem.output();
  Chain<Number> chain{.dtype = output.dtype, .count = output.elements()};
  for (const Pointwise& step : problem.epilogue) {
    chain.steps[chain.length++] = {step.kind, step.binary() && step.reversed,
                                   static_cast<int8_t>(step.binary() ? step.operand : -1),
                                   ConvertParameter<Number>(step.alpha),
                                   ConvertParameter<Number>(step.beta)};
  }
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    chain.inputs[i] = MakeSource(BroadcastRange(problem.input(i).shape, output.shape, layout),
                                 PackWidthOf(output.dtype));
  }
  return MakeLauncher([chain](const KernelArgs& args, const Launch& launch) {
    Chain<Number> bound = chain;
    bound.output = args.outputs[0];
    for (size_t i = 0; i < args.inputs.size(); ++i) bound.inputs[i].data = args.inputs[i];
    LaunchChain(launch, bound);
  });
}

KernelOr PrepareCast(const Problem& problem, Layout /*layout*/, const PrepareContext& /*context*/) {
  return MakeLauncher(
      [from = problem.dtype(), to = problem.output().dtype, count = problem.output().elements()](
          const KernelArgs& args, const Launch& launch) {
        LaunchCast(launch, {from, to, count, args.inputs[0], args.outputs[0]});
      });
}

}  // namespace

void AddPointwiseKernels(KernelList& list) {
  Add(list, kAnyPointwiseOp, kGpuFloats,
      {"pointwise", SupportsChain, PrepareChain<float>, /*fuses=*/true});
  Add(list, kAnyPointwiseOp, kIntegers,
      {"pointwise", SupportsChain, PrepareChain<int64_t>, /*fuses=*/true});
  Add(list, "cast", kAllDTypes, {"cast", InAnyLayout, PrepareCast});
}

}  // namespace opserve::cuda
