// Ops that move runs of bytes, whatever their dtype.

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/backends/cpu/simd/loop_nest.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/ops/channels_last.h"
#include "core/ops/gather.h"

namespace opserve::simd {
namespace {

constexpr int64_t kChunkBytes = kParallelElements * sizeof(float);

// A tensor whose every row is a row of each piece, one after another.
class Pieces {
 public:
  Pieces(const TensorType& whole, const std::vector<TensorType>& pieces, int64_t axis,
         Layout layout)
      : rows_(layout == Layout::kChannelsLast ? whole.elements() / whole.shape[1]
                                              : ProductBefore(whole.shape, axis)),
        row_bytes_(static_cast<int64_t>(whole.bytes()) / rows_) {
    for (const TensorType& piece : pieces) {
      piece_bytes_.push_back(static_cast<int64_t>(piece.bytes()) / rows_);
    }
  }

  // Calls copy(piece, offset in the piece, offset in the whole, bytes) on several threads. It
  // leaves out the first `skipped` bytes of the whole.
  template <typename Copy>
  void ForEachRun(const Copy& copy, int64_t skipped = 0) const {
    const int64_t total = rows_ * row_bytes_;
    ParallelFor(
        CeilDiv(total - skipped, kChunkBytes), total - skipped > kChunkBytes, [&](int64_t task) {
          const int64_t begin = skipped + task * kChunkBytes;
          const int64_t end = std::min(begin + kChunkBytes, total);
          for (int64_t row = begin / row_bytes_, start = row * row_bytes_; start < end; ++row) {
            for (size_t piece = 0; piece < piece_bytes_.size(); start += piece_bytes_[piece++]) {
              const int64_t from = std::max(start, begin);
              const int64_t to = std::min(start + piece_bytes_[piece], end);
              if (from < to) copy(piece, row * piece_bytes_[piece] + from - start, from, to - from);
            }
          }
        });
  }

 private:
  int64_t rows_;
  int64_t row_bytes_;
  std::vector<int64_t> piece_bytes_;
};

bool SupportsPieces(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain ||
         (problem.attrs.Int("axis") == 1 &&
          std::ranges::all_of(problem.inputs, [layout](const Operand& input) {
            return Fits(layout, input.type.shape);
          }));
}

std::unique_ptr<Kernel> PrepareConcat(const Problem& problem, Layout layout) {
  std::vector<TensorType> inputs;
  for (const Operand& input : problem.inputs) inputs.push_back(input.type);
  const Pieces pieces(problem.output(), inputs, problem.attrs.Int("axis"), layout);
  const auto first_bytes = static_cast<int64_t>(inputs[0].bytes());
  return MakeKernel([pieces, first_bytes](const KernelArgs& args) {
    const auto copy = [&](size_t piece, int64_t in_piece, int64_t in_whole, int64_t bytes) {
      std::memcpy(args.output<char>() + in_whole, args.input<char>(piece) + in_piece, bytes);
    };
    // A sequence's state grows where it is. See Storage::prefix.
    pieces.ForEachRun(copy, args.inputs[0] == args.outputs[0] ? first_bytes : 0);
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> PrepareSplit(const Problem& problem, Layout layout) {
  const Pieces pieces(problem.input(), problem.outputs, problem.attrs.Int("axis"), layout);
  return MakeKernel([pieces](const KernelArgs& args) {
    pieces.ForEachRun([&](size_t piece, int64_t in_piece, int64_t in_whole, int64_t bytes) {
      std::memcpy(args.output<char>(piece) + in_piece, args.input<char>() + in_whole, bytes);
    });
    return absl::OkStatus();
  });
}

template <typename T>
void GatherRow(const T* in, int64_t stride, int64_t columns, T* out) {
  if (stride == 1) {
    std::copy_n(in, columns, out);
  } else if (stride == 0) {
    std::fill_n(out, columns, *in);
  } else {
    for (int64_t i = 0; i < columns; ++i) out[i] = in[i * stride];
  }
}

// Works in bands of adjacent rows, since finding a short row costs more than copying it.
template <typename T>
std::unique_ptr<Kernel> GatherKernel(int64_t origin, LoopNest nest) {
  return MakeKernel([origin, nest = std::move(nest)](const KernelArgs& args) {
    constexpr int64_t kBandElements = 2048;
    const Shape& strides = nest.strides[0];
    const size_t row_axis = nest.shape.size() - 2;
    const int64_t elements = Product(nest.shape);
    const int64_t rows = nest.shape[row_axis];
    const int64_t columns = nest.shape.back();
    const int64_t band = CeilDiv(kBandElements, columns);
    const int64_t across = CeilDiv(rows, band);
    ParallelFor(CeilDiv(elements, rows * columns) * across, elements >= kParallelElements,
                [&](int64_t task) {
                  const int64_t plane = task / across * (rows * columns);
                  const int64_t first = task % across * band;
                  const T* const in =
                      args.input<T>() + origin + StridedOffset(plane, nest.shape, strides);
                  for (int64_t row = first; row < std::min(first + band, rows); ++row) {
                    GatherRow(in + row * strides[row_axis], strides.back(), columns,
                              args.output<T>() + plane + row * columns);
                  }
                });
    return absl::OkStatus();
  });
}

// A slice of an image, for an input and an output whose channels come last.
StridedGather WithChannelsLast(const StridedGather& slice, const Shape& image) {
  const Shape from = RowMajorStrides(image);
  const Shape to = Permute(RowMajorStrides(Permute(image, kNchwToNhwc)), kNhwcToNchw);
  StridedGather moved;
  for (const int64_t axis : kNchwToNhwc) {
    moved.origin += slice.origin / from[axis] % image[axis] * to[axis];
    moved.shape.push_back(slice.shape[axis]);
    moved.strides.push_back(slice.strides[axis] / from[axis] * to[axis]);
  }
  return moved;
}

std::unique_ptr<Kernel> PrepareGather(const Problem& problem, Layout layout) {
  const auto [origin, shape, strides] =
      layout == Layout::kPlain ? GatherOf(problem)
                               : WithChannelsLast(GatherOf(problem), problem.input().shape);
  const LoopNest nest = Collapse({shape, {strides}}, 2);
  const size_t size = SizeOf(problem.dtype());
  if (size == 1) return GatherKernel<uint8_t>(origin, nest);
  if (size == 2) return GatherKernel<uint16_t>(origin, nest);
  if (size == 4) return GatherKernel<uint32_t>(origin, nest);
  return GatherKernel<uint64_t>(origin, nest);
}

bool SupportsSlice(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain ||
         (layout == Layout::kChannelsLast && problem.input().rank() == 4);
}

}  // namespace

void RegisterCopyKernels(KernelRegistry& registry) {
  Register(registry, "concat", kAllDTypes, {"concat", SupportsPieces, PrepareConcat});
  Register(registry, "split", kAllDTypes, {"split", SupportsPieces, PrepareSplit});
  for (const char* op : {"expand_v2", "tile", "transpose2"}) {
    Register(registry, op, kAllDTypes, {op, IsPlain, PrepareGather, /*revision=*/2});
  }
  for (const char* op : {"slice", "strided_slice"}) {
    Register(registry, op, kAllDTypes, {op, SupportsSlice, PrepareGather, /*revision=*/2});
  }
}

}  // namespace opserve::simd
