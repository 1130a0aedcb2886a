// Changes of layout, for any dtype. They are limited by memory bandwidth, so 128-bit vectors are
// enough and there is no dispatch by instruction set.

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/backends/cpu/simd/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The pixels of one unit of work: several cache lines of each plain channel.
constexpr int64_t kTilePixels = 128;

template <typename T>
constexpr int64_t kSide = 16 / sizeof(T);

// Interleaving the two halves of the rows, once for each bit of the side, transposes a square.
template <typename T>
HWY_INLINE void TransposeSquare(const T* in, int64_t in_stride, T* out, int64_t out_stride) {
  const hn::Full128<T> tag;
  std::array<hn::Vec<decltype(tag)>, kSide<T>> rows;
#pragma GCC unroll 16
  for (int i = 0; i < kSide<T>; ++i) rows[i] = hn::LoadU(tag, in + i * in_stride);
#pragma GCC unroll 4
  for (int bit = 1; bit < kSide<T>; bit *= 2) {
    const auto before = rows;
#pragma GCC unroll 8
    for (int i = 0; i < kSide<T> / 2; ++i) {
      rows[2 * i] = hn::InterleaveLower(tag, before[i], before[i + kSide<T> / 2]);
      rows[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + kSide<T> / 2]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide<T>; ++i) hn::StoreU(rows[i], tag, out + i * out_stride);
}

// Writes the output's rows in order. The last square of each side may overlap the one before.
template <typename T>
void Transpose(const T* in, int64_t in_stride, int64_t rows, int64_t columns, T* out,
               int64_t out_stride) {
  if (rows < kSide<T> || columns < kSide<T>) {
    const bool wide = rows < columns;
    for (int64_t line = 0; line < (wide ? rows : columns); ++line) {
      if (wide) {
        for (int64_t i = 0; i < columns; ++i) out[i * out_stride + line] = in[line * in_stride + i];
      } else {
        for (int64_t i = 0; i < rows; ++i) out[line * out_stride + i] = in[i * in_stride + line];
      }
    }
    return;
  }
  for (int64_t j = 0; j < columns; j += kSide<T>) {
    const int64_t column = std::min(j, columns - kSide<T>);
    for (int64_t i = 0; i < rows; i += kSide<T>) {
      const int64_t row = std::min(i, rows - kSide<T>);
      TransposeSquare(in + row * in_stride + column, in_stride, out + column * out_stride + row,
                      out_stride);
    }
  }
}

// Describes the layout with fewer lanes as [blocks, wide / narrow, pixels, narrow], and the other
// as [blocks, pixels, wide].
struct ReorderShape {
  int64_t blocks;
  int64_t pixels;
  int64_t narrow;
  int64_t wide;
  bool widens;
};

template <typename T>
void ReorderTile(const ReorderShape& lanes, const T* in, T* out, int64_t first, int64_t count) {
  constexpr int64_t kChannels = 32;
  constexpr int64_t kRun = 8;  // Every block is a multiple of it.
  const auto [blocks, pixels, narrow, wide, widens] = lanes;
  for (int64_t channel = 0; channel < wide; channel += narrow == 1 ? kChannels : kRun) {
    const int64_t in_narrow = (channel / narrow * pixels + first) * narrow + channel % narrow;
    const int64_t in_wide = first * wide + channel;
    const T* const source = in + (widens ? in_narrow : in_wide);
    T* const target = out + (widens ? in_wide : in_narrow);
    if (narrow == 1) {
      const int64_t channels = std::min(kChannels, wide - channel);
      widens ? Transpose(source, pixels, channels, count, target, wide)
             : Transpose(source, wide, count, channels, target, pixels);
      continue;
    }
    const int64_t source_step = widens ? narrow : wide;
    const int64_t target_step = widens ? wide : narrow;
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      std::memcpy(target + pixel * target_step, source + pixel * source_step, kRun * sizeof(T));
    }
  }
}

template <typename T>
std::unique_ptr<Kernel> ReorderKernel(const ReorderShape& lanes) {
  return MakeKernel([lanes](const KernelArgs& args) {
    const int64_t block_elements = lanes.pixels * lanes.wide;
    const int64_t across = CeilDiv(lanes.pixels, kTilePixels);
    ParallelFor(lanes.blocks * across, lanes.blocks * block_elements >= kParallelElements,
                [&](int64_t task) {
                  const int64_t block = task / across;
                  const int64_t first = task % across * kTilePixels;
                  ReorderTile(lanes, args.input<T>() + block * block_elements,
                              args.output<T>() + block * block_elements, first,
                              std::min(kTilePixels, lanes.pixels - first));
                });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> Prepare(const Problem& problem, Layout layout) {
  const Shape& shape = problem.input().shape;
  const int64_t from = Lanes(problem.input().layout, shape[1]);
  const int64_t to = Lanes(layout, shape[1]);
  const int64_t wide = std::max(from, to);
  const ReorderShape lanes{shape[0] * shape[1] / wide, shape[2] * shape[3], std::min(from, to),
                           wide, to > from};
  const size_t size = SizeOf(problem.dtype());
  if (size == 1) return ReorderKernel<uint8_t>(lanes);
  if (size == 2) return ReorderKernel<uint16_t>(lanes);
  if (size == 4) return ReorderKernel<uint32_t>(lanes);
  return ReorderKernel<uint64_t>(lanes);
}

bool Supports(const Problem& problem, Layout layout) { return layout == problem.output().layout; }

}  // namespace

void RegisterReorderKernels(KernelRegistry& registry) {
  Register(registry, "reorder", kAllDTypes, {"reorder", Supports, Prepare});
  registry.Prefer("reorder", {Backend::kCpu});
}

}  // namespace opserve::simd
