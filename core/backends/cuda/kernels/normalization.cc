// Softmax and layer norm.

#include "core/backends/cuda/kernels/normalization.h"

#include <algorithm>
#include <bit>

#include "core/backends/cuda/kernels/provider.h"
#include "core/backends/cuda/kernels/strides.h"
#include "core/base/numbers.h"
#include "core/ops/reduction.h"

namespace opserve::cuda {
namespace {

// With fewer lines, teams smaller than a warp leave a GPU idle.
constexpr int64_t kManyLines = 8192;
// With fewer lines, the kernel takes as long as one line does, which is shortest if each thread
// does one load.
constexpr int64_t kFewLines = 512;

// Enough threads to keep a line in registers. Lines that lie side by side are better read by
// neighbouring teams than by one.
int TeamSize(const Lines& lines, int width) {
  const int64_t loads = lines.length / width;
  const bool many = lines.count() >= kManyLines;
  if (many && lines.inner >= kWarpSize) return 1;
  const int64_t spread = many ? 8 : lines.count() < kFewLines ? kMaxTeamSize : kWarpSize;
  const int64_t size =
      std::max(CeilDiv<int64_t>(loads, LineArgs::KeptLoads(width)), std::min(loads, spread));
  return static_cast<int>(std::bit_ceil(std::min<uint64_t>(size, kMaxTeamSize)));
}

LineArgs Describe(const Lines& lines, DType dtype) {
  const bool packed = lines.inner == 1 && lines.length % PackWidthOf(dtype) == 0;
  return {.dtype = dtype,
          .packed = packed,
          .team_size = TeamSize(lines, packed ? PackWidthOf(dtype) : 1),
          .length = static_cast<int>(lines.length),
          .count = lines.count(),
          .inner = Divisor(lines.inner)};
}

LineArgs Bind(LineArgs lines, const KernelArgs& args) {
  lines.input = args.inputs[0];
  lines.output = args.outputs[0];
  return lines;
}

Lines SoftmaxLines(const Problem& problem, Layout layout) {
  const int64_t axis = AxisInMemory(problem.attrs.Int("axis"), layout);
  return {InMemoryOrder(problem.input().shape, layout), axis, axis};
}

// With channels last, only over the channels: other axes are no nearer than in the plain layout.
bool SupportsSoftmax(const Problem& problem, Layout layout) {
  return (layout == Layout::kPlain || problem.attrs.Int("axis") == 1) &&
         SoftmaxLines(problem, layout).length <= LineArgs::kMaxLength;
}

template <bool kLogarithm>
KernelOr PrepareSoftmax(const Problem& problem, Layout layout, const PrepareContext& /*context*/) {
  const LineArgs lines = Describe(SoftmaxLines(problem, layout), problem.dtype());
  return MakeLauncher([lines](const KernelArgs& args, const Launch& launch) {
    LaunchSoftmax(launch, Bind(lines, args), kLogarithm);
  });
}

Lines NormalizedLines(const Problem& problem) {
  return {problem.input().shape, problem.attrs.Int("begin_norm_axis"), problem.input().rank() - 1};
}

bool SupportsLayerNorm(const Problem& problem, Layout layout) {
  const auto readable = [&](const Operand& input) {
    return input.type.dtype == problem.dtype() || input.type.dtype == DType::kFloat32;
  };
  return layout == Layout::kPlain && std::ranges::all_of(problem.inputs, readable) &&
         NormalizedLines(problem).length <= LineArgs::kMaxLength;
}

// Finds an optional input among a kernel's arguments.
class WeightsSlot {
 public:
  WeightsSlot(const Problem& problem, std::string_view slot)
      : input_(problem.Find(slot)),
        float32_(input_ >= 0 && problem.input(input_).dtype == DType::kFloat32) {}

  LineWeights In(const KernelArgs& args) const {
    return {input_ < 0 ? nullptr : args.inputs[input_], float32_};
  }

 private:
  int input_;
  bool float32_;
};

KernelOr PrepareLayerNorm(const Problem& problem, Layout /*layout*/,
                          const PrepareContext& /*context*/) {
  const LineArgs lines = Describe(NormalizedLines(problem), problem.dtype());
  const auto epsilon = static_cast<float>(problem.attrs.Float("epsilon"));
  const WeightsSlot scale(problem, "Scale");
  const WeightsSlot bias(problem, "Bias");
  return MakeLauncher([=](const KernelArgs& args, const Launch& launch) {
    LaunchLayerNorm(launch, Bind(lines, args), epsilon, scale.In(args), bias.In(args));
  });
}

}  // namespace

void AddNormalizationKernels(KernelList& list) {
  Add(list, "softmax", kGpuFloats, {"softmax", SupportsSoftmax, PrepareSoftmax<false>});
  Add(list, "log_softmax", kGpuFloats, {"log_softmax", SupportsSoftmax, PrepareSoftmax<true>});
  Add(list, "layer_norm", kGpuFloats, {"layer_norm", SupportsLayerNorm, PrepareLayerNorm});
}

}  // namespace opserve::cuda
