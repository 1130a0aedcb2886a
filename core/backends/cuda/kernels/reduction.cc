// Sums, products, extremes and their positions: along adjacent axes, over whole images, or running.

#include "core/backends/cuda/kernels/reduction.h"

#include <algorithm>
#include <bit>

#include "core/backends/cuda/kernels/provider.h"
#include "core/base/numbers.h"
#include "core/ops/pool.h"
#include "core/ops/reduction.h"

namespace opserve::cuda {
namespace {

// About as many threads as keep a large GPU's memory busy. It is not taken from the card, so that
// the order of additions, and so the result, is the same on all.
constexpr int64_t kBusyThreads = 65536;
// Loads for each thread. Fewer do not pay for the shuffles, and more let rounding errors grow.
constexpr int64_t kMinLoads = 4;
constexpr int64_t kMaxLoads = 256;
// From this many loads on, a second launch costs less than leaving the GPU idle.
constexpr int64_t kLoadsWorthSplitting = 32;

// For `items` lines of `loads` each. Lanes should read adjacent memory where lines are contiguous.
int TeamSize(int64_t items, int64_t loads, bool contiguous) {
  const int64_t wanted = std::max({CeilDiv(kBusyThreads, items), CeilDiv(loads, kMaxLoads),
                                   int64_t{contiguous ? kWarpSize : 1}});
  const int64_t size = std::min({wanted, CeilDiv(loads, kMinLoads), int64_t{kMaxTeamSize}});
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(size)));
}

ReduceArgs Describe(const Problem& problem, const Lines& lines, Fold fold, bool mean) {
  return {.fold = fold,
          .dtype = problem.dtype(),
          .output_dtype = problem.output().dtype,
          .outer = lines.outer,
          .length = lines.length,
          .inner = lines.inner,
          .divisor = mean ? lines.length : 1,
          .team_size = TeamSize(lines.count(), lines.length, lines.inner == 1)};
}

ReduceArgs Bind(ReduceArgs args, const void* input, void* output) {
  args.input = input;
  args.output = output;
  return args;
}

std::unique_ptr<Kernel> MakeFloatKernel(ReduceArgs reduce) {
  const bool contiguous = reduce.inner == 1;
  const bool packed = (contiguous ? reduce.length : reduce.inner) % PackWidthOf(reduce.dtype) == 0;
  const int width = packed ? PackWidthOf(reduce.dtype) : 1;
  const int64_t lines = reduce.outer * reduce.inner;
  const int64_t items = contiguous ? lines : lines / width;
  const int64_t loads = contiguous ? reduce.length / width : reduce.length;
  reduce.team_size = TeamSize(items, loads, contiguous);
  const int64_t each = CeilDiv<int64_t>(loads, reduce.team_size);
  const int64_t chunks =
      std::max(std::min(CeilDiv(kBusyThreads, items * reduce.team_size), each / kMinLoads),
               CeilDiv(each, kMaxLoads));
  if (each < kLoadsWorthSplitting || chunks == 1) {
    return MakeLauncher([reduce, packed](const KernelArgs& args, const Launch& launch) {
      LaunchFloatReduce(launch, Bind(reduce, args.inputs[0], args.outputs[0]), packed, 1);
    });
  }
  ReduceArgs second_pass = reduce;
  second_pass.dtype = reduce.output_dtype = DType::kFloat32;
  second_pass.length = chunks;
  second_pass.team_size = TeamSize(lines, chunks, contiguous);
  reduce.divisor = 1;
  return MakeLauncher(
      [=](const KernelArgs& args, const Launch& launch) {
        LaunchFloatReduce(launch, Bind(reduce, args.inputs[0], args.scratch), packed, chunks);
        LaunchFloatReduce(launch, Bind(second_pass, args.scratch, args.outputs[0]), false, 1);
      },
      lines * chunks * sizeof(float));
}

// The lines of an image's pixels. Their results, one for each channel, lie as in the plain layout.
Lines PixelLines(const Shape& image, Layout layout) {
  if (layout == Layout::kPlain) return {image, 2, 3};
  return {{image[0], image[2], image[3], image[1]}, 1, 2};
}

bool SupportsReduce(const Problem& problem, Layout layout) {
  const Ints& axes = problem.attrs.IntList("dim");
  return layout == Layout::kPlain || (axes.front() == 2 && axes.back() == 3);
}

template <Fold kFold, bool kMean>
KernelOr PrepareReduce(const Problem& problem, Layout layout, const PrepareContext& /*context*/) {
  const Lines lines =
      layout == Layout::kPlain ? ReducedLines(problem) : PixelLines(problem.input().shape, layout);
  const ReduceArgs reduce = Describe(problem, lines, kFold, kMean);
  if (IsFloat(problem.dtype())) return MakeFloatKernel(reduce);
  return MakeLauncher([reduce](const KernelArgs& args, const Launch& launch) {
    LaunchIntegerReduce(launch, Bind(reduce, args.inputs[0], args.outputs[0]));
  });
}

template <Fold kFold, bool kMean = false>
void AddReduce(KernelList& list, std::string_view op, std::span<const DType> integers) {
  const KernelSpec spec{.name = op,
                        .supports = SupportsReduce,
                        .prepare = PrepareReduce<kFold, kMean>,
                        .plain_output = true};
  Add(list, op, kGpuFloats, spec);
  Add(list, op, integers, spec);
}

template <Fold kFold>
KernelOr PrepareArgExtreme(const Problem& problem, Layout /*layout*/,
                           const PrepareContext& /*context*/) {
  const ReduceArgs reduce =
      Describe(problem, LinesAlongAxis(problem, problem.input()), kFold, false);
  const bool last = problem.attrs.Bool("select_last_index");
  return MakeLauncher([reduce, last](const KernelArgs& args, const Launch& launch) {
    LaunchArgExtreme(launch, Bind(reduce, args.inputs[0], args.outputs[0]), last);
  });
}

bool SupportsScan(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain && LinesAlongAxis(problem, problem.input()).count() <= INT32_MAX;
}

template <Fold kFold>
KernelOr PrepareScan(const Problem& problem, Layout /*layout*/, const PrepareContext& /*context*/) {
  const ReduceArgs scan = Describe(problem, LinesAlongAxis(problem, problem.input()), kFold, false);
  const bool exclusive = problem.attrs.Bool("exclusive");
  const bool reverse = problem.attrs.Bool("reverse");
  return MakeLauncher([=](const KernelArgs& args, const Launch& launch) {
    LaunchScan(launch, Bind(scan, args.inputs[0], args.outputs[0]), exclusive, reverse);
  });
}

bool SupportsGlobalPool(const Problem& problem, Layout /*layout*/) { return IsGlobalPool(problem); }

KernelOr PrepareGlobalPool(const Problem& problem, Layout layout,
                           const PrepareContext& /*context*/) {
  const bool max = PoolParams(problem).max;
  return MakeFloatKernel(Describe(problem, PixelLines(problem.input().shape, layout),
                                  max ? Fold::kMax : Fold::kSum, !max));
}

}  // namespace

bool IsGlobalPool(const Problem& problem) {
  const PoolParams pool(problem);
  for (size_t dimension = 0; dimension < 2; ++dimension) {
    const WindowAxis& axis = pool.window[dimension];
    const PoolParams::Range range = pool.RangeOf(dimension, 0);
    if (axis.output != 1 || range.end - range.begin != axis.input || range.divisor != axis.input) {
      return false;
    }
  }
  return true;
}

void AddReductionKernels(KernelList& list) {
  AddReduce<Fold::kSum>(list, "reduce_sum", kIntegers);
  AddReduce<Fold::kSum, true>(list, "reduce_mean", kIntegers);
  AddReduce<Fold::kProduct>(list, "reduce_prod", kIntegers);
  AddReduce<Fold::kMax>(list, "reduce_max", kIntegersAndBool);
  AddReduce<Fold::kMin>(list, "reduce_min", kIntegersAndBool);
  for (const std::span<const DType> dtypes : {std::span<const DType>(kGpuFloats), kIntegers}) {
    Add(list, "arg_max", dtypes, {"arg_max", InPlainLayout, PrepareArgExtreme<Fold::kMax>});
    Add(list, "arg_min", dtypes, {"arg_min", InPlainLayout, PrepareArgExtreme<Fold::kMin>});
  }
  Add(list, "cumsum", kNumberDTypes, {"cumsum", SupportsScan, PrepareScan<Fold::kSum>});
  Add(list, "cumprod", kNumberDTypes, {"cumprod", SupportsScan, PrepareScan<Fold::kProduct>});
  Add(list, "pool2d", kGpuFloats, {"global_pool", SupportsGlobalPool, PrepareGlobalPool});
}

}  // namespace opserve::cuda
