// One level of Strassen's algorithm: seven products of half the size in place of eight. It reads
// the same packed weights as the ordinary GEMM, and forms their sums as it goes.
//
// It takes rows in pairs, and panels too. Each output is a difference of products that mix both
// rows and both panels, so it inherits the rounding error of the largest product, and any NaN.
// Where the products are far larger than the outputs of either row, the ordinary GEMM computes that
// pair.

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/backends/cpu/gemm/matmul.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/strassen_loops.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::gemm {
namespace {

class StrassenKernel : public TaskKernel {
 public:
  // `mismatches` has the result of FindMismatches.
  StrassenKernel(const Problem& problem, const ConstantMatmul& matmul, const Grid& grid,
                 PackedWeights weights, PackedWeights mismatches)
      : TaskKernel(grid, CeilDiv<int64_t>(matmul.rows, 2), kMaxStrassenRows / 2,
                   {std::move(weights), std::move(mismatches)}),
        rows_(matmul.rows),
        panels_(matmul.depth, matmul.columns),
        width_(panels_.width(0)),
        stage_(problem, OutputStage::Fused::kBiasResidualAndActivation) {
    Reserve(StrassenScratchFloats());
  }

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const Range twins = piece.PanelsOf(panels_.count() / 2);
    const Range columns = panels_.ColumnsOf({2 * twins.begin, 2 * twins.end});
    const Range pairs = piece.rows;
    const int64_t units = panels_.depth() / width_;
    const int64_t slices = CeilDiv(units, kMaxStrassenDepth / width_);
    const auto slice = [&](int64_t index) {
      const Range part = PartOf({0, units}, slices, index % slices);
      return Range{part.begin * width_, part.end * width_};
    };
    ForEachBlock(pairs, kMaxStrassenRows / 2, [&](Range block) {
      const Range rows = {2 * block.begin, std::min(2 * block.end, rows_)};
      for (int64_t index = 0; index < slices; ++index) {
        const Range depth = slice(index);
        const uint64_t outliers = SumLeftFactors(InputAt(args, rows, depth), depth.size(), scratch);
        for (int64_t twin = twins.begin; twin < twins.end; ++twin) {
          const bool is_last = twin + 1 == twins.end;
          Multiply(args, rows, depth, outliers, twin,
                   is_last ? WeightsOf(twins.begin, slice(index + 1)) : WeightsOf(twin + 1, depth),
                   scratch);
        }
      }
      stage_.ApplyUnfused(args.inputs, rows, columns, OutputAt(args, rows.begin, columns.begin));
    });
  }

  using Twin = std::array<std::span<const float>, 2>;

  Twin WeightsOf(int64_t twin, Range depth) const {
    const auto size = static_cast<size_t>(depth.size() * width_);
    return {{{weights() + panels_.offset(2 * twin, depth.begin), size},
             {weights() + panels_.offset(2 * twin + 1, depth.begin), size}}};
  }

  Rows InputAt(const KernelArgs& args, Range rows, Range depth) const {
    return {args.input<float>() + rows.begin * panels_.depth() + depth.begin, rows.size(),
            panels_.depth()};
  }

  float* OutputAt(const KernelArgs& args, int64_t row, int64_t column) const {
    return args.output<float>() + row * panels_.columns() + column;
  }

  // Multiplies one slice of the depth by two panels.
  void Multiply(const KernelArgs& args, Range rows, Range depth, uint64_t outliers, int64_t twin,
                const Twin& next, float* scratch) const {
    const Twin own = WeightsOf(twin, depth);
    const int64_t first_column = panels_.first_column(2 * twin);
    const auto epilogue_at = [&](int64_t row, int64_t column) {
      return depth.end == panels_.depth() ? stage_.TileEpilogueAt(args.inputs, row, column)
                                          : TileEpilogue();
    };
    uint64_t left_out = (uint64_t{1} << CeilDiv<int64_t>(rows.size(), 2)) - 1;
    if (weights(1)[twin] == 0) {
      left_out = MultiplyStrassen({.rows = rows.size(),
                                   .depth = depth.size(),
                                   .outliers = outliers,
                                   .weights = {own[0].data(), own[1].data()},
                                   .out = OutputAt(args, rows.begin, first_column),
                                   .out_stride = panels_.columns(),
                                   .accumulate = depth.begin > 0,
                                   .epilogue = epilogue_at(rows.begin, first_column),
                                   .prefetch = next},
                                  scratch);
    }
    const gemm::Run run = {0, depth.size()};
    while (left_out != 0) {
      const int64_t begin = std::countr_zero(left_out);
      const int64_t end = begin + std::countr_one(left_out >> begin);
      left_out = left_out >> end << end;
      const Range some = {rows.begin + 2 * begin, std::min(rows.begin + 2 * end, rows.end)};
      for (const int panel : {0, 1}) {
        const int64_t column = first_column + panel * width_;
        MultiplyPanel({.rows = InputAt(args, some, depth),
                       .runs = {&run, 1},
                       .weights = own[panel].data(),
                       .columns = width_,
                       .out = OutputAt(args, some.begin, column),
                       .out_stride = panels_.columns(),
                       .accumulate = depth.begin > 0,
                       .epilogue = epilogue_at(some.begin, column),
                       .prefetch = next[panel]});
      }
    }
  }

  int64_t rows_;
  Panels panels_;
  int64_t width_;  // Of each panel.
  OutputStage stage_;
};

// Writes 1 for each twin of panels in which two columns that would be mixed differ too much in
// size, and otherwise 0. A small column would lose its digits, and the check of a row's median
// would not notice.
void FindMismatches(const Panels& panels, const float* packed, float* mismatches) {
  constexpr float kMaxRatio = 32;
  const int64_t width = panels.width(0);
  std::vector<float> sizes(panels.columns());
  ParallelFor(panels.count() / 2, [&](int64_t twin) {
    float* const first = sizes.data() + 2 * twin * width;
    float* const second = first + width;
    for (int64_t k = 0; k < panels.depth(); ++k) {
      const float* const first_row = packed + panels.offset(2 * twin, k);
      const float* const second_row = packed + panels.offset(2 * twin + 1, k);
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        first[i] += std::abs(first_row[i]);
        second[i] += std::abs(second_row[i]);
      }
    }
    const auto are_alike = [](float x, float y) {
      return x <= kMaxRatio * y && y <= kMaxRatio * x;
    };
    mismatches[twin] = std::equal(first, second, second, are_alike) ? 0 : 1;
  });
}

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem,
                                                const ConstantMatmul& matmul, const Grid& grid,
                                                const PrepareContext& context) {
  const Panels panels(matmul.depth, matmul.columns);
  ABSL_ASSIGN_OR_RETURN(PackedWeights weights, matmul.Pack(problem, context));
  ABSL_ASSIGN_OR_RETURN(
      PackedWeights mismatches,
      PackedWeights::Get(problem.inputs[1].constant,
                         problem.attrs.Bool("trans_y") ? "transposed mismatches" : "mismatches",
                         panels.count() / 2, context,
                         [&](float* out) { FindMismatches(panels, weights.data(), out); }));
  return std::make_unique<StrassenKernel>(problem, matmul, grid, std::move(weights),
                                          std::move(mismatches));
}

}  // namespace

void AddStrassenVariants(const Problem& problem, int threads, Variants& variants) {
  // Below these, the sums cost more than the eighth product.
  constexpr int64_t kMinRows = 64;
  constexpr int64_t kMinSide = 256;
  const std::optional<ConstantMatmul> matmul = ConstantMatmul::Of(problem);
  if (!matmul || matmul->rows < kMinRows || std::min(matmul->depth, matmul->columns) < kMinSide ||
      matmul->depth % (2 * VectorLanes()) != 0 || matmul->columns % (4 * VectorLanes()) != 0) {
    return;
  }
  const Panels panels(matmul->depth, matmul->columns);
  for (const Grid& grid : GridsFor(matmul->rows / 2, panels.count() / 2, HUGE_VAL, threads)) {
    // The sums of the weights cost less with more rows, and those of the rows with more columns.
    const double sums = static_cast<double>(VectorLanes()) *
                        (1.5 / matmul->rows + 2.0 * grid.panel_parts / matmul->columns);
    const double cycles =
        EstimateCycles(matmul->rows, panels, grid, kMaxStrassenRows) * (7.0 / 8 + sums);
    variants.push_back({absl::StrCat("strassen(split=", grid.name, ")"), cycles,
                        [&problem, matmul = *matmul, grid](const PrepareContext& context) {
                          return Prepare(problem, matmul, grid, context);
                        },
                        /*plain_input=*/false, /*mixed_rows=*/2});
  }
}

}  // namespace opserve::gemm
