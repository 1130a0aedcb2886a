// One level of Strassen's algorithm: seven products of half the size in place of eight.
//
// It takes rows in pairs. Each of their outputs is a difference of products that mix both rows and
// both halves of the columns, and so carries the rounding error of the largest, and any NaN. A pair
// whose products dwarf the outputs of either row is computed again in the plain way.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/backends/cpu/gemm/matmul.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/product.h"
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
constexpr int64_t kWidestPanel = 48;
// How much larger than a row's median output a product may be. Errors stay below 1e-6 of it.
constexpr float kMostGrowth = 512;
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
  StrassenKernel(const Problem& problem, const WeightProduct& form, const Grid& grid,
                 PackedWeights weights)
      : TaskKernel(grid.tasks(), {std::move(weights)}),
        rows_(form.rows),
        depth_(form.depth / 2),
        columns_(form.columns / 2),
        grid_(grid),
        product_(depth_, columns_, kSliceDepth),
        stage_(problem, OutputStage::Fused::kNothing),
        left_(Reserve(kBlockPairs * (depth_ + kRowPadding))),
        result_(Reserve(kBlockPairs * (columns_ + kRowPadding))),
        panel_(Reserve(2 * depth_ * kWidestPanel)) {}

 private:
  void RunTask(const KernelArgs& args, int64_t task, float* scratch) const override {
    const Range range = grid_.PanelsOf(task, product_.panels().count());
    const Range columns = product_.panels().ColumnsOf(range);
    const Range pairs = grid_.RowsOf(task, CeilDiv<int64_t>(rows_, 2));
    ForEachBlock(pairs, kBlockPairs, [&](Range block) {
      const Range rows = {2 * block.begin, std::min(2 * block.end, rows_)};
      std::array<float, kBlockPairs> peaks{};
      const int64_t whole_pairs = rows.size() / 2;
      if (whole_pairs > 0) {
        MultiplyPairs(args, rows.begin, std::span(peaks).first(whole_pairs), range, scratch);
      }
      std::array<int64_t, 2 * kBlockPairs> unsound;
      size_t count = 0;
      // A row with an outlier goes with its partner, for those of its outputs whose weight is 0.
      for (int64_t i = 0, row = rows.begin; i < whole_pairs; ++i, row += 2) {
        if (!IsSound(args, row, columns, peaks[i]) || !IsSound(args, row + 1, columns, peaks[i])) {
          unsound[count++] = row;
          unsound[count++] = row + 1;
        }
      }
      if (rows.size() % 2 != 0) unsound[count++] = rows.end - 1;
      if (count > 0) MultiplyPlainly(args, std::span(unsound).first(count), range, scratch);
      for (const int64_t shift : {int64_t{0}, columns_}) {
        const Range half = {columns.begin + shift, columns.end + shift};
        ForEachBlock(rows, 4, [&](Range some) {
          stage_.ApplyRest(args.inputs, some, half, OutputAt(args, some.begin, 0) + half.begin);
        });
      }
    });
  }

  // The quadrants of a pair are the halves of its two rows, which follow each other.
  float* OutputAt(const KernelArgs& args, int64_t row, int quadrant) const {
    return args.output<float>() + (2 * row + quadrant) * columns_;
  }

  const float* RightFactor(size_t term) const {
    return weights() + term * product_.panels().floats();
  }

  bool IsSound(const KernelArgs& args, int64_t row, Range columns, float peak) const {
    const auto large_in = [&](int half) {
      return simd::CountAtLeast(OutputAt(args, row, half) + columns.begin, columns.size(),
                                peak / kMostGrowth);
    };
    // No sum of four products overflows.
    return std::isfinite(4 * peak) && large_in(0) + large_in(1) >= columns.size();
  }

  // Raises each pair's peak to the largest magnitude among its products, or to infinity.
  void MultiplyPairs(const KernelArgs& args, int64_t first_row, std::span<float> peaks, Range range,
                     float* scratch) const {
    const Range columns = product_.panels().ColumnsOf(range);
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
      product_.Multiply({scratch + left_, pairs, left_stride}, RightFactor(index), range,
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

  // Restores the weights a panel at a time, which saves keeping a second copy of them.
  void MultiplyPlainly(const KernelArgs& args, std::span<const int64_t> rows, Range range,
                       float* scratch) const {
    const Panels& panels = product_.panels();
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
  int64_t depth_;  // These two are a quadrant's.
  int64_t columns_;
  Grid grid_;
  Product product_;
  OutputStage stage_;
  int64_t left_;
  int64_t result_;
  int64_t panel_;
};

// Whether sums of two weights keep enough digits of the smaller one.
bool AreEven(const WeightProduct& form) {
  constexpr float kMostOverMean = 1024;
  float largest = 0;
  double total = 0;
  for (int64_t i = 0; i < form.depth; ++i) {
    const float* const some = form.weights + i * form.columns;
    largest = std::max(largest, simd::LargestMagnitude(some, form.columns));
    total += simd::SumOfMagnitudes(some, form.columns);
  }
  return std::isfinite(total) &&
         largest <= kMostOverMean * total / static_cast<double>(form.depth * form.columns);
}

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const WeightProduct& form,
                                                const Grid& grid, int threads,
                                                const PrepareContext& context) {
  // Tactics are listed and timed by shape, so only now do the values show.
  if (!AreEven(form)) {
    Variants plain;
    AddMatmulVariants(problem, threads, plain);
    return std::ranges::min(plain, {}, &Variant::cycles).prepare(context);
  }
  const Panels panels(form.depth / 2, form.columns / 2);
  const auto weight = [&](int quadrant, int64_t k, int64_t n) {
    return form.Weight(quadrant / 2 * panels.depth() + k, quadrant % 2 * panels.columns() + n);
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
  return std::make_unique<StrassenKernel>(problem, form, grid, std::move(weights));
}

}  // namespace

void AddStrassenVariants(const Problem& problem, int threads, Variants& variants) {
  // Below these, the sums cost more than the eighth product.
  constexpr int64_t kLeastRows = 48;
  constexpr int64_t kLeastSide = 384;
  const std::optional<WeightProduct> form = WeightProduct::Of(problem);
  if (!form || form->rows < kLeastRows || std::min(form->depth, form->columns) < kLeastSide ||
      form->depth % 2 != 0 || form->columns % 2 != 0) {
    return;
  }
  const Panels panels(form->depth / 2, form->columns / 2);
  for (const Grid& grid : GridsFor(form->rows, panels.count(), HUGE_VAL, threads)) {
    // Its weights take more memory, so it is never the default.
    variants.push_back({absl::StrCat("strassen(split=", grid.name, ")"), HUGE_VAL,
                        [&problem, form = *form, grid, threads](const PrepareContext& context) {
                          return Prepare(problem, form, grid, threads, context);
                        }});
  }
}

}  // namespace opserve::gemm
