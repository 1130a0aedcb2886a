// Pooling and resizing. The host works out what each row and column reads, as it does for the CPU.

#include "core/backends/cuda/kernels/image.h"

#include <algorithm>

#include "core/backends/cuda/kernels/provider.h"
#include "core/ops/pool.h"
#include "core/ops/resize.h"
#include "core/ops/sampling.h"

namespace opserve::cuda {
namespace {

// The table of windows is not counted against the host's memory limit, so it must stay small.
constexpr int64_t kMaxSide = 1 << 18;

using ImageLaunch = void (*)(const Launch&, const ImageArgs&);

bool HasSmallSides(const Problem& problem) {
  const Shape& in = problem.input().shape;
  const Shape& out = problem.output().shape;
  return std::max(out[2], out[3]) <= kMaxSide && std::max(in[2], in[3]) <= INT32_MAX / 2;
}

KernelOr MakeImageKernel(
    const Problem& problem, Layout layout, const PrepareContext& context, ImageLaunch start,
    absl::FunctionRef<InputWindow(size_t dimension, int64_t position)> window_of) {
  const Shape& in = problem.input().shape;
  const Shape& out = problem.output().shape;
  std::vector<InputWindow> windows;
  for (size_t dimension = 0; dimension < 2; ++dimension) {
    for (int64_t i = 0; i < out[2 + dimension]; ++i) windows.push_back(window_of(dimension, i));
  }
  const size_t bytes = windows.size() * sizeof(InputWindow);
  ABSL_ASSIGN_OR_RETURN(const Buffer table, context.device.Allocate(bytes, "a kernel's table"));
  absl::Status status = context.stream.Upload(windows.data(), table.get(), bytes);
  status.Update(context.stream.Synchronize());
  ABSL_RETURN_IF_ERROR(status);
  const int64_t lanes = Lanes(layout, in[1]);
  const ImageArgs image{.dtype = problem.dtype(),
                        .packed = lanes % PackWidthOf(problem.dtype()) == 0,
                        .planes = in[0] * in[1] / lanes,
                        .lanes = lanes,
                        .input_height = in[2],
                        .input_width = in[3],
                        .height = out[2],
                        .width = out[3]};
  return MakeLauncher([image, table, start](const KernelArgs& args, const Launch& launch) {
    ImageArgs bound = image;
    bound.windows = reinterpret_cast<const InputWindow*>(table.get());
    bound.input = args.inputs[0];
    bound.output = args.outputs[0];
    start(launch, bound);
  });
}

bool SupportsPool(const Problem& problem, Layout /*layout*/) {
  return HasSmallSides(problem) && !IsGlobalPool(problem);
}

KernelOr PreparePool(const Problem& problem, Layout layout, const PrepareContext& context) {
  const PoolParams pool(problem);
  return MakeImageKernel(problem, layout, context, pool.max ? LaunchMaxPool : LaunchAveragePool,
                         [&](size_t dimension, int64_t position) {
                           const auto [begin, end, divisor] = pool.RangeOf(dimension, position);
                           return InputWindow{static_cast<int32_t>(begin),
                                              static_cast<int32_t>(end),
                                              static_cast<float>(divisor)};
                         });
}

InputWindow WindowOf(const ResizeParams::Tap& tap) {
  return {static_cast<int32_t>(tap.low), static_cast<int32_t>(tap.high), tap.weight};
}

bool SupportsInterpolation(const Problem& problem, Layout /*layout*/) {
  return HasSmallSides(problem);
}

KernelOr PrepareInterpolation(const Problem& problem, Layout layout,
                              const PrepareContext& context) {
  const ResizeParams resize(problem);
  return MakeImageKernel(problem, layout, context, LaunchResize, [&](size_t dimension, int64_t at) {
    return WindowOf(resize.TapOf(dimension, at));
  });
}

bool SupportsResize(const Problem& problem, Layout /*layout*/) {
  const auto simple = [&](const AxisSampler& sampler) {
    return sampler.has_two_taps() && (IsFloat(problem.dtype()) || sampler.nearest());
  };
  return HasSmallSides(problem) && simple({problem, 0}) && simple({problem, 1});
}

KernelOr PrepareResize(const Problem& problem, Layout layout, const PrepareContext& context) {
  const std::array samplers = {AxisSampler(problem, 0), AxisSampler(problem, 1)};
  return MakeImageKernel(problem, layout, context, LaunchResize, [&](size_t dimension, int64_t at) {
    return WindowOf(samplers[dimension].TapOf(at));
  });
}

}  // namespace

void AddImageKernels(KernelList& list) {
  Add(list, "pool2d", kGpuFloats, {"pool", SupportsPool, PreparePool});
  for (const std::span<const DType> dtypes : {std::span<const DType>(kGpuFloats), kIntegers}) {
    for (const char* op : {"nearest_interp_v2", "bilinear_interp_v2"}) {
      Add(list, op, dtypes, {"resize", SupportsInterpolation, PrepareInterpolation});
    }
    Add(list, "resize", dtypes, {"resize", SupportsResize, PrepareResize});
  }
}

}  // namespace opserve::cuda
