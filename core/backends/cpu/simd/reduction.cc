// Sums, means, extremes and the position of the maximum, along adjacent axes.

#include "core/ops/reduction.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/backends/cpu/simd/provider.h"
#include "core/backends/cpu/simd/vector_math.h"
#include "core/backends/cpu/simd/vector_reductions.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

using Kind = Pointwise::Kind;

constexpr int64_t kTileLines = 256;

// Reduces `width` lines that lie side by side from `in` on.
template <typename Out>
using TileLoop = void (*)(const Lines& lines, const float* in, int64_t width, Out* out);

template <typename Out>
std::unique_ptr<Kernel> ForEachTile(const Lines& lines, TileLoop<Out> loop) {
  return MakeKernel([lines, loop](const KernelArgs& args) {
    const int64_t across = CeilDiv(lines.inner, kTileLines);
    ParallelFor(lines.outer * across, lines.count() * lines.length >= kParallelElements,
                [&](int64_t task) {
                  const int64_t outer = task / across;
                  const int64_t column = task % across * kTileLines;
                  loop(lines, args.input<float>() + outer * lines.length * lines.inner + column,
                       std::min(kTileLines, lines.inner - column),
                       args.output<Out>() + outer * lines.inner + column);
                });
    return absl::OkStatus();
  });
}

void FoldRows(Kind kind, const float* in, int64_t rows, int64_t stride, int64_t width, float* out) {
  std::copy_n(in, width, out);
  for (int64_t row = 1; row < rows; ++row) ApplyBinary(kind, out, in + row * stride, out, width);
}

template <bool kMean>
void Sum(const Lines& lines, const float* in, int64_t width, float* out) {
  const double divisor = kMean ? static_cast<double>(lines.length) : 1;
  if (lines.inner == 1) {
    *out = static_cast<float>(SumOf(in, lines.length) / divisor);
    return;
  }
  // Blocks of rows are added up in float64, so the error does not grow with the length.
  constexpr int64_t kBlockRows = 64;
  std::array<double, kTileLines> totals;
  std::fill_n(totals.begin(), width, 0);
  for (int64_t row = 0; row < lines.length; row += kBlockRows) {
    FoldRows(Kind::kAdd, in + row * lines.inner, std::min(kBlockRows, lines.length - row),
             lines.inner, width, out);
    for (int64_t i = 0; i < width; ++i) totals[i] += out[i];
  }
  for (int64_t i = 0; i < width; ++i) out[i] = static_cast<float>(totals[i] / divisor);
}

template <Kind kKind>
void Extreme(const Lines& lines, const float* in, int64_t width, float* out) {
  if (lines.inner == 1) {
    *out = kKind == Kind::kMax ? MaxOf(in, lines.length) : MinOf(in, lines.length);
  } else {
    FoldRows(kKind, in, lines.length, lines.inner, width, out);
  }
}

// Finds the maximum, and then the first element that is it. If there is a NaN, that is the maximum.
template <typename Index>
void ArgMax(const Lines& lines, const float* in, int64_t width, Index* out) {
  std::array<float, kTileLines> best;
  Extreme<Kind::kMax>(lines, in, width, best.data());
  for (int64_t i = 0; i < width; ++i) {
    Index position = 0;
    for (const float* x = in + i; *x != best[i] && !std::isnan(*x); x += lines.inner) ++position;
    out[i] = position;
  }
}

template <TileLoop<float> kLoop>
std::unique_ptr<Kernel> Prepare(const Problem& problem, Layout /*layout*/) {
  return ForEachTile(ReducedLines(problem), kLoop);
}

bool SupportsArgMax(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain && !problem.attrs.Bool("select_last_index");
}

std::unique_ptr<Kernel> PrepareArgMax(const Problem& problem, Layout /*layout*/) {
  const Lines lines = LinesAlongAxis(problem, problem.input());
  return problem.output().dtype == DType::kInt32 ? ForEachTile(lines, ArgMax<int32_t>)
                                                 : ForEachTile(lines, ArgMax<int64_t>);
}

}  // namespace

void RegisterReductionKernels(KernelRegistry& registry) {
  Register(registry, "reduce_sum", kFloat32Only, {"sum", IsPlain, Prepare<Sum<false>>});
  Register(registry, "reduce_mean", kFloat32Only, {"mean", IsPlain, Prepare<Sum<true>>});
  Register(registry, "reduce_max", kFloat32Only, {"max", IsPlain, Prepare<Extreme<Kind::kMax>>});
  Register(registry, "reduce_min", kFloat32Only, {"min", IsPlain, Prepare<Extreme<Kind::kMin>>});
  Register(registry, "arg_max", kFloat32Only, {"arg_max", SupportsArgMax, PrepareArgMax});
}

}  // namespace opserve::simd
