// Runs a chain of pointwise steps tile by tile, so that only the first reads from memory.

#include "core/backends/cpu/simd/pointwise.h"

#include <algorithm>
#include <array>

#include "core/backends/cpu/simd/loop_nest.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/backends/cpu/simd/vector_math.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

constexpr int64_t kTileElements = 1024;
constexpr size_t kMaxInputs = 4;
constexpr size_t kMaxSteps = 16;

// The dimensions of `shape` as they lie in memory, beside an output of `channels` channels.
Shape PhysicalShape(const Shape& shape, Layout layout, int64_t channels) {
  if (layout == Layout::kPlain) return shape;
  const int64_t lanes = shape[1] == channels ? Lanes(layout, channels) : 1;
  return {shape[0], shape[1] / lanes, shape[2], shape[3], lanes};
}

// Gives the tiles of one input as contiguous floats, copying them only if it broadcasts.
class TileReader {
 public:
  const float* Read(const float* source, const Shape& strides, int64_t rows, int64_t columns) {
    const int64_t column_stride = strides.back();
    const int64_t row_stride = strides[strides.size() - 2];
    if (column_stride == 1 && (rows == 1 || row_stride == columns)) return source;
    if (source == source_ && rows * columns <= count_) return tile_.data();
    for (int64_t row = 0; row < rows; ++row) {
      float* const target = tile_.data() + row * columns;
      if (column_stride == 0) {
        std::fill_n(target, columns, source[row * row_stride]);
      } else {
        std::copy_n(source + row * row_stride, columns, target);
      }
    }
    source_ = source;
    count_ = rows * columns;
    return tile_.data();
  }

 private:
  alignas(64) std::array<float, kTileElements> tile_;
  const float* source_ = nullptr;
  int64_t count_ = 0;
};

class ChainKernel : public Kernel {
 public:
  ChainKernel(const Problem& problem, Layout layout) : steps_(problem.epilogue) {
    const Shape& shape = problem.output().shape;
    const int64_t channels = layout == Layout::kPlain ? 0 : shape[1];
    LoopNest nest{PhysicalShape(shape, layout, channels)};
    for (const Operand& input : problem.inputs) {
      nest.strides.push_back(BroadcastStrides(PhysicalShape(input.type.shape, layout, channels)));
    }
    nest_ = Collapse(nest, 2);
    columns_ = nest_.shape.back();
    rows_ = nest_.shape[nest_.shape.size() - 2];
    tile_columns_ = std::min(columns_, kTileElements);
    tile_rows_ = kTileElements / tile_columns_;
  }

  absl::Status Run(const KernelArgs& args) const override {
    const int64_t elements = Product(nest_.shape);
    const int64_t across = CeilDiv(columns_, tile_columns_);
    const int64_t per_matrix = CeilDiv(rows_, tile_rows_) * across;
    const int64_t tiles = elements / (rows_ * columns_) * per_matrix;
    ParallelPieces(tiles, elements >= kParallelElements, [&](int64_t begin, int64_t end) {
      std::array<TileReader, kMaxInputs> readers;
      for (int64_t tile = begin; tile < end; ++tile) {
        const int64_t row = tile % per_matrix / across * tile_rows_;
        const int64_t column = tile % across * tile_columns_;
        RunTile(args, readers, (tile / per_matrix * rows_ + row) * columns_ + column,
                std::min(tile_rows_, rows_ - row), std::min(tile_columns_, columns_ - column));
      }
    });
    return absl::OkStatus();
  }

 private:
  void RunTile(const KernelArgs& args, std::array<TileReader, kMaxInputs>& readers, int64_t start,
               int64_t rows, int64_t columns) const {
    const auto read = [&](size_t input) {
      const Shape& strides = nest_.strides[input];
      return readers[input].Read(
          args.input<float>(input) + StridedOffset(start, nest_.shape, strides), strides, rows,
          columns);
    };
    float* const out = args.output<float>() + start;
    const float* running = read(0);
    for (const Pointwise& step : steps_) {
      if (!step.binary()) {
        ApplyUnary(step, running, out, rows * columns);
      } else if (step.reversed) {
        ApplyBinary(step.kind, read(step.operand), running, out, rows * columns);
      } else {
        ApplyBinary(step.kind, running, read(step.operand), out, rows * columns);
      }
      running = out;
    }
  }

  Epilogue steps_;
  LoopNest nest_;
  int64_t rows_;  // The two innermost loops.
  int64_t columns_;
  int64_t tile_rows_;
  int64_t tile_columns_;
};

bool Supports(const Problem& problem, Layout /*layout*/) { return SupportsChain(problem); }

}  // namespace

bool SupportsChain(const Problem& problem) {
  return problem.inputs.size() <= kMaxInputs && problem.epilogue.size() <= kMaxSteps &&
         std::ranges::all_of(problem.epilogue,
                             [](const Pointwise& step) { return IsVectorized(step); });
}

std::unique_ptr<Kernel> PrepareChain(const Problem& problem, Layout layout) {
  return std::make_unique<ChainKernel>(problem, layout);
}

void RegisterPointwiseKernels(KernelRegistry& registry) {
  Register(registry, kAnyPointwiseOp, kFloat32Only,
           {.name = "pointwise", .supports = Supports, .prepare = PrepareChain, .fuses = true});
  RegisterComparisonKernels(registry);
}

}  // namespace opserve::simd
