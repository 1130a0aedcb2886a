#include "core/backends/cuda/kernels/copy.h"
#include "core/backends/cuda/kernels/grid.h"
#include "core/backends/cuda/kernels/pack_span.h"

namespace opserve::cuda {
namespace {

template <typename T>
struct Gather : GatherArgs {
  OPSERVE_INLINE void operator()(int64_t thread) const {
    const PackSpan<kPackWidth<T>> span(thread, count);
    span.Write(output, span.template Read<T>(input));
  }
};

// A tile goes through shared memory, so that warps both read and write adjacent elements.
template <typename T>
struct Transpose : TransposeArgs {
  static constexpr int kThreads = 256;
  static constexpr int kSide = sizeof(T) <= 2 ? 64 : 32;
  static constexpr int kLinesAtOnce = kThreads / kSide;

  struct Shared {
    // The padding puts the elements of a row into different banks.
    T by_column[kSide][kSide + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];
  };

  static OPSERVE_INLINE int Extent(int64_t size, int64_t first) {
    return static_cast<int>(std::min(size - first, int64_t{kSide}));
  }

  OPSERVE_INLINE void operator()(int64_t tile, Block block, Shared& shared) const {
    const Divisor::Parts across = column_tiles.Divide(tile);
    const Divisor::Parts down = row_tiles.Divide(across.quotient);
    const int64_t top = down.remainder * kSide;
    const int64_t left = across.remainder * kSide;
    const int height = Extent(rows, top);
    const int width = Extent(columns, left);
    const T* const in = static_cast<const T*>(input) + input_starts.Offset(down.quotient) +
                        left * column_stride + top;
    T* const out =
        static_cast<T*>(output) + output_starts.Offset(down.quotient) + top * row_stride + left;
    block.Phase([&](int thread) {
      const int row = thread % kSide;
      OPSERVE_UNROLL
      for (int line = 0; line < kSide; line += kLinesAtOnce) {
        const int column = line + thread / kSide;
        if (row < height && column < width) {
          shared.by_column[column][row] = in[column * column_stride + row];
        }
      }
    });
    block.Phase([&](int thread) {
      const int column = thread % kSide;
      OPSERVE_UNROLL
      for (int line = 0; line < kSide; line += kLinesAtOnce) {
        const int row = line + thread / kSide;
        if (row < height && column < width) {
          out[row * row_stride + column] = shared.by_column[column][row];
        }
      }
    });
  }

  Divisor row_tiles;
  Divisor column_tiles;
};

template <typename Unit>
struct Pieces : PiecesArgs {
  OPSERVE_INLINE void operator()(int64_t position) const {
    const Divisor::Parts parts = columns.Divide(position);
    const int64_t row = parts.quotient;
    const int64_t column = parts.remainder;
    int piece = 0;
    while (column >= starts[piece + 1]) ++piece;
    Unit* const in_piece = static_cast<Unit*>(pieces[piece]) +
                           row * (starts[piece + 1] - starts[piece]) + (column - starts[piece]);
    Unit* const in_whole = static_cast<Unit*>(whole) + row * whole_columns + first_column + column;
    *(joins ? in_whole : in_piece) = *(joins ? in_piece : in_whole);
  }

  Divisor columns;
};

}  // namespace

void LaunchGather(const Launch& launch, const GatherArgs& args) {
  ForElementSize(args.element_bytes, [&]<typename T>(T) {
    ForEachItem(launch, PackSpan<kPackWidth<T>>::CountFor(args.count), Gather<T>{args});
  });
}

void LaunchTranspose(const Launch& launch, const TransposeArgs& args) {
  ForElementSize(args.element_bytes, [&]<typename T>(T) {
    constexpr int kSide = Transpose<T>::kSide;
    const Divisor down((args.rows + kSide - 1) / kSide);
    const Divisor across((args.columns + kSide - 1) / kSide);
    ForEachItemInBlocks(launch, args.matrices * down.value() * across.value(),
                        Transpose<T>{args, down, across});
  });
}

void LaunchPieces(const Launch& launch, const PiecesArgs& args) {
  const Divisor columns(args.starts[args.count]);
  ForUnitSize(args.unit_bytes, [&]<typename Unit>(Unit) {
    ForEachItem(launch, args.rows * columns.value(), Pieces<Unit>{args, columns});
  });
}

}  // namespace opserve::cuda
