// One level of Strassen's algorithm: seven products of half the size in place of eight.
//
// It takes rows in pairs. Each output is a difference of products that mix both rows and both
// halves of the columns, so it inherits the rounding error of the largest product, and any NaN. A
// pair whose products are far larger than the outputs of either row is computed again by an
// ordinary GEMM.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/backends/cpu/gemm/matmul.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/backends/cpu/simd/vector_math.h"
#include "core/backends/cpu/simd/vector_reductions.h"
#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

using Kind = Pointwise::Kind;

// Quadrants are numbered row by row. A sum adds its first, and its second times the sign.
struct Sum {
  int first;
  int second;
  int sign;  // 0 if there is no second.
};

struct Term {
  Sum left;
  Sum right;
  Sum targets;  // The quadrants of the result that the product goes to.
};

// In this order, each quadrant of the result is added to before it is subtracted from.
constexpr std::array<Term, 7> kTerms = {{
    {{0, 3, 1}, {0, 3, 1}, {0, 3, 1}},
    {{2, 3, 1}, {0, 0, 0}, {2, 3, -1}},
    {{0, 0, 0}, {1, 3, -1}, {1, 3, 1}},
    {{3, 0, 0}, {2, 0, -1}, {0, 2, 1}},
    {{0, 1, 1}, {3, 0, 0}, {1, 0, -1}},
    {{2, 0, -1}, {0, 1, 1}, {3, 0, 0}},
    {{1, 3, -1}, {2, 3, 1}, {0, 0, 0}},
}};

constexpr int64_t kBlockPairs = 80;
constexpr int64_t kSliceDepth = 384;
constexpr int64_t kMaxPanelWidth = 48;
// How much larger than a row's median output a product may be. Errors stay below 1e-6 of it.
constexpr float kMaxGrowth = 512;
// Keeps a row's stride off the powers of two, at which rows share few cache sets.
constexpr int64_t kRowPadding = 16;

// Each quadrant of the weights is the right factor of one term, plus perhaps that of another.
constexpr std::array<Sum, 4> kQuadrants = {{{1, 0, 0}, {2, 4, 1}, {3, 1, 1}, {4, 0, 0}}};

// Writes `count` floats of a sum, whose numbered parts lie `stride` apart.
void AddUp(const Sum& sum, const float* parts, int64_t stride, int64_t count, float* out) {
  if (sum.sign == 0) {
    std::copy_n(parts + sum.first * stride, count, out);
  } else {
    simd::ApplyBinary(sum.sign > 0 ? Kind::kAdd : Kind::kSub, parts + sum.first * stride,
                      parts + sum.second * stride, out, count);
  }
}

class StrassenKernel : public TaskKernel {
 public:
  StrassenKernel(const Problem& problem, const ConstantMatmul& matmul, const Grid& grid,
                 PackedWeights weights)
      : TaskKernel(grid.tasks(), {std::move(weights)}),
        rows_(matmul.rows),
        depth_(matmul.depth / 2),
        columns_(matmul.columns / 2),
        grid_(grid),
        gemm_(depth_, columns_, kSliceDepth),
        stage_(problem, OutputStage::Fused::kNothing),
        left_(Reserve(kBlockPairs * (depth_ + kRowPadding))),
        result_(Reserve(kBlockPairs * (columns_ + kRowPadding))),
        panel_(Reserve(2 * depth_ * kMaxPanelWidth)) {}

 private:
  void RunTask(const KernelArgs& args, int64_t task, float* scratch) const override {
    const Range range = grid_.PanelsOf(task, gemm_.panels().count());
    const Range columns = gemm_.panels().ColumnsOf(range);
    const Range pairs = grid_.RowsOf(task, CeilDiv<int64_t>(rows_, 2));
    ForEachBlock(pairs, kBlockPairs, [&](Range block) {
      const Range rows = {2 * block.begin, std::min(2 * block.end, rows_)};
      std::array<float, kBlockPairs> peaks{};
      const int64_t whole_pairs = rows.size() / 2;
      if (whole_pairs > 0) {
        MultiplyPairs(args, rows.begin, std::span(peaks).first(whole_pairs), range, scratch);
      }
      std::array<int64_t, 2 * kBlockPairs> inaccurate;
      size_t count = 0;
      // Recompute both rows of a pair. The row with the outlier can look accurate as a whole, but
      // still be wrong in the outputs that give the outlier a weight of 0.
      for (int64_t i = 0, row = rows.begin; i < whole_pairs; ++i, row += 2) {
        if (!IsAccurate(args, row, columns, peaks[i]) ||
            !IsAccurate(args, row + 1, columns, peaks[i])) {
          inaccurate[count++] = row;
          inaccurate[count++] = row + 1;
        }
      }
      if (rows.size() % 2 != 0) inaccurate[count++] = rows.end - 1;
      if (count > 0) MultiplyDirectly(args, std::span(inaccurate).first(count), range, scratch);
      for (const int64_t shift : {int64_t{0}, columns_}) {
        const Range half = {columns.begin + shift, columns.end + shift};
        ForEachBlock(rows, 4, [&](Range some) {
          stage_.ApplyUnfused(args.inputs, some, half, OutputAt(args, some.begin, 0) + half.begin);
        });
      }
    });
  }

  // The quadrants of a pair are the halves of its two rows, which follow each other.
  float* OutputAt(const KernelArgs& args, int64_t row, int quadrant) const {
    return args.output<float>() + (2 * row + quadrant) * columns_;
  }

  const float* RightFactor(size_t term) const { return weights() + term * gemm_.panels().floats(); }

  bool IsAccurate(const KernelArgs& args, int64_t row, Range columns, float peak) const {
    const auto large_in = [&](int half) {
      return simd::CountAtLeast(OutputAt(args, row, half) + columns.begin, columns.size(),
                                peak / kMaxGrowth);
    };
    // An output adds up to four products, and that sum must not overflow.
    return std::isfinite(4 * peak) && large_in(0) + large_in(1) >= columns.size();
  }

  // Raises each pair's peak to the largest magnitude among its products, or to infinity.
  void MultiplyPairs(const KernelArgs& args, int64_t first_row, std::span<float> peaks, Range range,
                     float* scratch) const {
    const Range columns = gemm_.panels().ColumnsOf(range);
    const int64_t pairs = std::ssize(peaks);
    const int64_t left_stride = depth_ + kRowPadding;
    const int64_t result_stride = columns.size() + kRowPadding;
    std::array<bool, 4> written{};
    for (size_t index = 0; index < kTerms.size(); ++index) {
      const Term& term = kTerms[index];
      for (int64_t i = 0; i < pairs; ++i) {
        const float* const pair = args.input<float>() + 2 * (first_row + 2 * i) * depth_;
        AddUp(term.left, pair, depth_, depth_, scratch + left_ + i * left_stride);
      }
      gemm_.Multiply({scratch + left_, pairs, left_stride}, RightFactor(index), range,
                     scratch + result_, result_stride, {},
                     RightFactor((index + 1) % kTerms.size()));
      for (int64_t i = 0; i < pairs; ++i) {
        const float* const result = scratch + result_ + i * result_stride;
        peaks[i] = std::max(peaks[i], simd::LargestMagnitude(result, columns.size()));
        const auto deliver = [&](int quadrant, int sign) {
          float* const out = OutputAt(args, first_row + 2 * i, quadrant) + columns.begin;
          if (written[quadrant]) {
            simd::ApplyBinary(sign > 0 ? Kind::kAdd : Kind::kSub, out, result, out, columns.size());
          } else {
            std::copy_n(result, columns.size(), out);
          }
        };
        deliver(term.targets.first, 1);
        if (term.targets.sign != 0) deliver(term.targets.second, term.targets.sign);
      }
      written[term.targets.first] = true;
      if (term.targets.sign != 0) written[term.targets.second] = true;
    }
  }

  // An ordinary GEMM. It recovers the original weights from the packed sums, a panel at a time,
  // which saves keeping a second copy of them.
  void MultiplyDirectly(const KernelArgs& args, std::span<const int64_t> rows, Range range,
                        float* scratch) const {
    const Panels& panels = gemm_.panels();
    const gemm::Run depth = {0, 2 * depth_};
    for (int64_t panel = range.begin; panel < range.end; ++panel) {
      const Range columns = panels.ColumnsOf({panel, panel + 1});
      const int64_t floats = depth_ * panels.width(panel);
      for (int half = 0; half < 2; ++half) {
        for (int part = 0; part < 2; ++part) {
          AddUp(kQuadrants[2 * part + half], weights() + panels.offset(panel, 0), panels.floats(),
                floats, scratch + panel_ + part * floats);
        }
        for (size_t i = 0, end = 1; i < rows.size(); i = end++) {
          while (end < rows.size() && rows[end] == rows[end - 1] + 1) ++end;
          MultiplyPanel({
              .rows = {args.input<float>() + rows[i] * depth.length, static_cast<int64_t>(end - i),
                       depth.length},
              .runs = {&depth, 1},
              .weights = scratch + panel_,
              .columns = columns.size(),
              .out = OutputAt(args, rows[i], half) + columns.begin,
              .out_stride = 2 * columns_,
          });
        }
      }
    }
  }

  int64_t rows_;
  int64_t depth_;  // This and columns_ are the size of one quadrant.
  int64_t columns_;
  Grid grid_;
  BlockedGemm gemm_;
  OutputStage stage_;
  int64_t left_;
  int64_t result_;
  int64_t panel_;
};

// Whether the weights are similar enough in size that a sum of two keeps the smaller one's digits.
bool HasNoOutliers(const ConstantMatmul& matmul) {
  constexpr float kMaxOverMean = 1024;
  float largest = 0;
  double total = 0;
  for (int64_t i = 0; i < matmul.depth; ++i) {
    const float* const some = matmul.weights + i * matmul.columns;
    largest = std::max(largest, simd::LargestMagnitude(some, matmul.columns));
    total += simd::SumOfMagnitudes(some, matmul.columns);
  }
  return std::isfinite(total) &&
         largest <= kMaxOverMean * total / static_cast<double>(matmul.depth * matmul.columns);
}

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem,
                                                const ConstantMatmul& matmul, const Grid& grid,
                                                int threads, const PrepareContext& context) {
  // Tactics are listed and timed by shape alone, so the weights' values can be checked only here.
  if (!HasNoOutliers(matmul)) {
    Variants plain;
    AddMatmulVariants(problem, threads, plain);
    return std::ranges::min(plain, {}, &Variant::cycles).prepare(context);
  }
  const Panels panels(matmul.depth / 2, matmul.columns / 2);
  const auto weight = [&](int quadrant, int64_t k, int64_t n) {
    return matmul.Weight(quadrant / 2 * panels.depth() + k, quadrant % 2 * panels.columns() + n);
  };
  const auto pack = [&](float* packed) {
    for (const Term& term : kTerms) {
      const Sum sum = term.right;
      const auto row = [&](int64_t k) {
        return [&, k](int64_t n) {
          const float first = weight(sum.first, k, n);
          return sum.sign == 0 ? first : first + sum.sign * weight(sum.second, k, n);
        };
      };
      panels.Pack(row, packed);
      packed += panels.floats();
    }
  };
  ABSL_ASSIGN_OR_RETURN(
      PackedWeights weights,
      PackedWeights::Get(problem.inputs[1].constant,
                         problem.attrs.Bool("trans_y") ? "transposed strassen" : "strassen",
                         kTerms.size() * panels.floats(), context, pack));
  return std::make_unique<StrassenKernel>(problem, matmul, grid, std::move(weights));
}

}  // namespace

void AddStrassenVariants(const Problem& problem, int threads, Variants& variants) {
  // Below these, the sums cost more than the eighth product.
  constexpr int64_t kMinRows = 48;
  constexpr int64_t kMinSide = 384;
  const std::optional<ConstantMatmul> matmul = ConstantMatmul::Of(problem);
  if (!matmul || matmul->rows < kMinRows || std::min(matmul->depth, matmul->columns) < kMinSide ||
      matmul->depth % 2 != 0 || matmul->columns % 2 != 0) {
    return;
  }
  const Panels panels(matmul->depth / 2, matmul->columns / 2);
  for (const Grid& grid : GridsFor(matmul->rows, panels.count(), HUGE_VAL, threads)) {
    // Its weights take more memory, so it is never the default.
    variants.push_back({absl::StrCat("strassen(split=", grid.name, ")"), HUGE_VAL,
                        [&problem, matmul = *matmul, grid, threads](const PrepareContext& context) {
                          return Prepare(problem, matmul, grid, threads, context);
                        }});
  }
}

}  // namespace opserve::gemm
