// The averages that oneDNN does badly or not at all: global ones, and those of uneven windows.

#include "core/ops/pool.h"

#include <omp.h>

#include <algorithm>

#include "core/backends/simd/provider.h"
#include "core/backends/simd/vector_math.h"
#include "core/base/numbers.h"

namespace opserve::simd {
namespace {

// Sums `pixels` pixels of `lanes` floats into the first pixel of `sums`, which has room for
// `width` of them.
void SumPixels(const float* in, int64_t pixels, int64_t lanes, int64_t width, float* sums) {
  width = std::min(width, pixels);
  std::copy_n(in, width * lanes, sums);
  for (int64_t done = width; done < pixels; done += width) {
    ApplyBinary(Pointwise::Kind::kAdd, sums, in + done * lanes, sums,
                std::min(width, pixels - done) * lanes);
  }
  for (; width > 1; width = CeilDiv<int64_t>(width, 2)) {
    ApplyBinary(Pointwise::Kind::kAdd, sums, sums + CeilDiv<int64_t>(width, 2) * lanes, sums,
                width / 2 * lanes);
  }
}

bool Supports(const Problem& problem, Layout /*layout*/) {
  const PoolParams pool(problem);
  return pool.adaptive && !pool.max && ProductAfter(problem.output().shape, 1) == 1;
}

std::unique_ptr<Kernel> Prepare(const Problem& problem, Layout layout) {
  constexpr int64_t kAccumulators = 512;
  constexpr int64_t kAddsPerChunk = 64;
  const Shape& shape = problem.input().shape;
  const int64_t lanes = Lanes(layout, shape[1]);
  const int64_t planes = shape[0] * shape[1] / lanes;
  const int64_t pixels = shape[2] * shape[3];
  const int64_t width = std::min(CeilDiv(kAccumulators, lanes), pixels);
  // Chunks give threads work where there is one plane, and do not depend on how many there are.
  const int64_t chunk_pixels = width * kAddsPerChunk;
  const int64_t chunks = CeilDiv(pixels, chunk_pixels);
  const int64_t chunk_sums = width * lanes;
  return MakeKernel(
      [=](const KernelArgs& args) {
        auto* const sums = static_cast<float*>(args.scratch);
#pragma omp parallel for schedule(static) if (planes * pixels * lanes >= kParallelElements)
        for (int64_t task = 0; task < planes * chunks; ++task) {
          const int64_t first = task % chunks * chunk_pixels;
          SumPixels(args.input<float>() + (task / chunks * pixels + first) * lanes,
                    std::min(chunk_pixels, pixels - first), lanes, width, sums + task * chunk_sums);
        }
        for (int64_t plane = 0; plane < planes; ++plane) {
          for (int64_t lane = 0; lane < lanes; ++lane) {
            double sum = 0;
            for (int64_t chunk = 0; chunk < chunks; ++chunk) {
              sum += sums[(plane * chunks + chunk) * chunk_sums + lane];
            }
            args.output<float>()[plane * lanes + lane] =
                static_cast<float>(sum / static_cast<double>(pixels));
          }
        }
        return absl::OkStatus();
      },
      planes * chunks * chunk_sums * sizeof(float));
}

bool SupportsUneven(const Problem& problem, Layout /*layout*/) {
  const PoolParams pool(problem);
  if (pool.max) return false;
  for (size_t i = 0; i < 2; ++i) {
    const WindowAxis& axis = pool.window[i];
    const bool clipped = !pool.exclusive && pool.RangeOf(i, axis.output - 1).divisor != axis.kernel;
    if (pool.adaptive ? axis.input % axis.output != 0 : clipped) return true;
  }
  return false;
}

// Sums the rows of a window whole, which vectorises in any layout, and then runs of that sum.
std::unique_ptr<Kernel> PrepareUneven(const Problem& problem, Layout layout) {
  const PoolParams pool(problem);
  const Shape& shape = problem.input().shape;
  const int64_t lanes = Lanes(layout, shape[1]);
  const int64_t row = shape[3] * lanes;
  const int64_t plane = shape[2] * row;
  const int64_t height = pool.window[0].output;
  const int64_t width = pool.window[1].output;
  const int64_t lines = shape[0] * shape[1] / lanes * height;
  const bool parallel = Product(shape) >= kParallelElements;
  return MakeKernel(
      [=](const KernelArgs& args) {
#pragma omp parallel for schedule(static) if (parallel)
        for (int64_t line = 0; line < lines; ++line) {
          float* const sums = static_cast<float*>(args.scratch) + omp_get_thread_num() * row;
          const float* const in = args.input<float>() + line / height * plane;
          const PoolParams::Range rows = pool.RangeOf(0, line % height);
          std::fill_n(sums, row, 0.0F);
          for (int64_t y = rows.begin; y < rows.end; ++y) {
            ApplyBinary(Pointwise::Kind::kAdd, sums, in + y * row, sums, row);
          }
          for (int64_t x = 0; x < width; ++x) {
            const PoolParams::Range columns = pool.RangeOf(1, x);
            float* const out = args.output<float>() + (line * width + x) * lanes;
            std::fill_n(out, lanes, 0.0F);
            for (int64_t column = columns.begin; column < columns.end; ++column) {
              for (int64_t i = 0; i < lanes; ++i) out[i] += sums[column * lanes + i];
            }
            const auto divisor = static_cast<float>(rows.divisor * columns.divisor);
            for (int64_t i = 0; i < lanes; ++i) out[i] /= divisor;
          }
        }
        return absl::OkStatus();
      },
      omp_get_max_threads() * row * sizeof(float));
}

}  // namespace

void RegisterPoolKernels(KernelRegistry& registry) {
  Register(registry, "pool2d", kFloat32Only, {"global_average", Supports, Prepare});
  Register(registry, "pool2d", kFloat32Only, {"uneven_average", SupportsUneven, PrepareUneven});
}

}  // namespace opserve::simd
