// unfold (im2col) copies each window of an image into a column, and fold (col2im) adds them back.

#include <algorithm>
#include <cstring>

#include "core/backends/reference/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/ops/window_nd.h"

namespace opserve::reference {
namespace {

// Calls visit(position, cell, count) for each run of windows along the last axis whose tap number
// `tap` lies inside the image. Their cells are that axis' stride apart.
template <typename Visitor>
void ForEachRun(std::span<const WindowAxis> window, int64_t tap, int64_t position, int64_t cell,
                const Visitor& visit) {
  const WindowAxis& axis = window.front();
  int64_t inner_taps = 1;
  for (const WindowAxis& inner : window.subspan(1)) inner_taps *= inner.kernel;
  const int64_t shift = tap / inner_taps * axis.dilation - axis.pad_before;
  const int64_t begin = std::max<int64_t>(CeilDiv(-shift, axis.stride), 0);
  const int64_t end = std::min(CeilDiv(axis.input - shift, axis.stride), axis.output);
  for (int64_t at = begin; at < end; ++at) {
    const int64_t next_position = position * axis.output + at;
    const int64_t next_cell = cell * axis.input + at * axis.stride + shift;
    if (window.size() == 1) {
      visit(next_position, next_cell, end - begin);
      return;
    }
    ForEachRun(window.subspan(1), tap % inner_taps, next_position, next_cell, visit);
  }
}

WindowNd PatchesOf(const Problem& problem, const TensorType& image) {
  return WrittenWindowNd(problem.attrs, SpatialDims(image.shape),
                         problem.attrs.IntList("positions"));
}

absl::Status Unfold(const Problem& problem, const KernelArgs& args) {
  const WindowNd window = PatchesOf(problem, problem.input());
  const Shape& shape = problem.output().shape;
  const int64_t taps = Product(problem.attrs.IntList("kernel_shape"));
  const int64_t stride = window.back().stride;
  const size_t size = SizeOf(problem.dtype());
  ParallelFor(shape[0] * shape[1], [&](int64_t row) {
    std::memset(args.output<char>() + row * shape[2] * size, 0, shape[2] * size);
    ForEachRun(window, row % taps, row, row / taps,
               [&](int64_t position, int64_t cell, int64_t count) {
                 const int64_t together = stride == 1 ? count : 1;
                 for (int64_t i = 0; i < count; i += together) {
                   std::memcpy(args.output<char>() + (position + i) * size,
                               args.input<char>() + (cell + i * stride) * size, together * size);
                 }
               });
  });
  return absl::OkStatus();
}

size_t FoldScratch(const Problem& problem) {
  return sizeof(double) * ProductAfter(problem.output().shape, 1) * MaxThreads();
}

absl::Status Fold(const Problem& problem, const KernelArgs& args) {
  const WindowNd window = PatchesOf(problem, problem.output());
  const Shape& shape = problem.output().shape;
  const int64_t cells = ProductAfter(shape, 1);
  const int64_t taps = Product(problem.attrs.IntList("kernel_shape"));
  const int64_t stride = window.back().stride;
  const Reader in(problem, args);
  const Writer out(problem, args);
  ParallelFor(shape[0] * shape[1], [&](int64_t plane) {
    double* const sums = static_cast<double*>(args.scratch) + ThreadIndex() * cells;
    std::fill_n(sums, cells, 0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      ForEachRun(window, tap, plane * taps + tap, 0,
                 [&](int64_t position, int64_t cell, int64_t count) {
                   for (int64_t i = 0; i < count; ++i) {
                     sums[cell + i * stride] += in.Float(position + i);
                   }
                 });
    }
    for (int64_t i = 0; i < cells; ++i) out.SetFloat(plane * cells + i, sums[i]);
  });
  return absl::OkStatus();
}

}  // namespace

void RegisterUnfoldKernels(KernelRegistry& registry) {
  Register(registry, "unfold_nd", kAllDTypes, Unfold);
  Register(registry, "fold_nd", kFloatDTypes, Fold, FoldScratch);
}

}  // namespace opserve::reference
