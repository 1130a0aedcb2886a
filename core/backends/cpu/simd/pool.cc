#include "core/ops/pool.h"

#include <algorithm>
#include <utility>

#include "core/backends/cpu/simd/byte_loops.h"
#include "core/backends/cpu/simd/channel_means.h"
#include "core/backends/cpu/simd/pixel_loops.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

// The tables of windows are not counted against the memory limit, so they must stay small.
constexpr int64_t kMaxSide = 1 << 16;

bool IsGlobalAverage(const Problem& problem, Layout /*layout*/) {
  const PoolParams pool(problem);
  return pool.adaptive && !pool.max && ProductAfter(problem.output().shape, 1) == 1;
}

std::unique_ptr<Kernel> PrepareGlobalAverage(const Problem& problem, Layout layout) {
  const ChannelMeans means(problem.input().shape, layout);
  return MakeKernel(
      [=](const KernelArgs& args) {
        means.Compute(args.input<float>(), static_cast<float*>(args.scratch), args.output<float>());
        return absl::OkStatus();
      },
      means.scratch_floats() * sizeof(float));
}

// Averages whose windows differ in size or divisor, which oneDNN lacks.
bool IsUnevenAverage(const PoolParams& pool) {
  for (size_t i = 0; i < 2 && !pool.max; ++i) {
    const WindowAxis& axis = pool.window[i];
    const bool clipped = !pool.exclusive && pool.RangeOf(i, axis.output - 1).divisor != axis.kernel;
    if (pool.adaptive ? axis.input % axis.output != 0 : clipped) return true;
  }
  return false;
}

template <bool kUneven>
bool SupportsWindows(const Problem& problem, Layout layout) {
  const PoolParams pool(problem);
  for (size_t i = 0; i < 2; ++i) {
    if (pool.window[i].output > kMaxSide) return false;
    for (const int64_t position : {int64_t{0}, pool.window[i].output - 1}) {
      const PoolParams::Range range = pool.RangeOf(i, position);
      if (range.begin == range.end) return false;
    }
  }
  return !IsGlobalAverage(problem, layout) && IsUnevenAverage(pool) == kUneven;
}

std::vector<Cells> WindowsAlong(const PoolParams& pool, size_t dimension) {
  std::vector<Cells> windows;
  for (int64_t i = 0; i < pool.window[dimension].output; ++i) {
    const auto [begin, end, divisor] = pool.RangeOf(dimension, i);
    windows.push_back({begin, end, 1 / static_cast<float>(divisor)});
  }
  return windows;
}

// Pools the rows of a window whole, which vectorises in any layout, and then runs of the result.
std::unique_ptr<Kernel> PrepareWindows(const Problem& problem, Layout layout) {
  const PoolParams pool(problem);
  const Shape& shape = problem.input().shape;
  const int64_t lanes = Lanes(layout, shape[1]);
  const int64_t row = shape[3] * lanes;
  const int64_t thread_floats = RoundUp(row, kLineFloats);
  const int64_t plane = shape[2] * row;
  const int64_t height = pool.window[0].output;
  const int64_t width = pool.window[1].output;
  const int64_t lines = shape[0] * shape[1] / lanes * height;
  const bool parallel = Product(shape) >= kParallelElements;
  return MakeKernel(
      [=, max = pool.max, down = WindowsAlong(pool, 0),
       across = WindowsAlong(pool, 1)](const KernelArgs& args) {
        ParallelFor(lines, parallel, [&](int64_t line) {
          float* const pooled = static_cast<float*>(args.scratch) + ThreadIndex() * thread_floats;
          PoolCells(max, args.input<float>() + line / height * plane, row, &down[line % height], 1,
                    pooled);
          PoolCells(max, pooled, lanes, across.data(), width,
                    args.output<float>() + line * width * lanes);
        });
        return absl::OkStatus();
      },
      MaxThreads() * thread_floats * sizeof(float));
}

// Likewise for the maximum of bytes.
std::unique_ptr<Kernel> PrepareByteWindows(const Problem& problem, Layout layout) {
  const PoolParams pool(problem);
  const Shape& shape = problem.input().shape;
  const int64_t lanes = Lanes(layout, shape[1]);
  const int64_t row = shape[3] * lanes;
  const int64_t thread_bytes = RoundUp<int64_t>(row, kAlignment);
  const int64_t plane = shape[2] * row;
  const int64_t height = pool.window[0].output;
  const int64_t lines = shape[0] * shape[1] / lanes * height;
  return MakeKernel(
      [=, flip = FlipOf(problem.dtype()), down = WindowsAlong(pool, 0),
       across = WindowsAlong(pool, 1)](const KernelArgs& args) {
        ParallelFor(lines, lines * row >= kParallelElements, [&](int64_t line) {
          uint8_t* const pooled =
              static_cast<uint8_t*>(args.scratch) + ThreadIndex() * thread_bytes;
          const Cells& rows = down[line % height];
          LargestBytes(args.input<uint8_t>() + line / height * plane + rows.begin * row,
                       rows.end - rows.begin, row, flip, pooled);
          uint8_t* out = args.output<uint8_t>() + line * across.size() * lanes;
          for (const Cells& cells : across) {
            LargestBytes(pooled + cells.begin * lanes, cells.end - cells.begin, lanes, flip, out);
            out += lanes;
          }
        });
        return absl::OkStatus();
      },
      MaxThreads() * thread_bytes);
}

// In another layout a window's cells would be single bytes.
bool SupportsByteWindows(const Problem& problem, Layout layout) {
  return layout == Layout::kChannelsLast && SupportsWindows<false>(problem, layout);
}

}  // namespace

void RegisterPoolKernels(KernelRegistry& registry) {
  Register(registry, "pool2d", kBytesOnly, {"pool", SupportsByteWindows, PrepareByteWindows});
  for (const KernelSpec& spec : {
           KernelSpec{"global_average", IsGlobalAverage, PrepareGlobalAverage, /*revision=*/2},
           KernelSpec{"uneven_average", SupportsWindows<true>, PrepareWindows, /*revision=*/2},
           KernelSpec{"pool", SupportsWindows<false>, PrepareWindows},
       }) {
    Register(registry, "pool2d", kFloat32Only, spec);
  }
  registry.Prefer("pool2d", {Backend::kCpu});
}

}  // namespace opserve::simd
