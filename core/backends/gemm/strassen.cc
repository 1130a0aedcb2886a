// One level of Strassen's algorithm: seven products of half the size in place of eight.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/backends/gemm/matmul.h"
#include "core/backends/gemm/output_stage.h"
#include "core/backends/gemm/product.h"
#include "core/backends/gemm/variant.h"
#include "core/backends/simd/vector_math.h"
#include "core/backends/simd/vector_reductions.h"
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

constexpr int64_t kBlockRows = 160;
constexpr int64_t kSliceDepth = 384;
constexpr int64_t kNoRow = -1;
// Keeps a row's stride off the powers of two, at which rows share few cache sets.
constexpr int64_t kRowPadding = 16;

// A row of the upper half, and the row of the lower half whose sums it shares.
using Pair = std::array<int64_t, 2>;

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
        zeros_(depth_),
        left_(Reserve(kBlockRows * (depth_ + kRowPadding))),
        result_(Reserve(kBlockRows * (columns_ + kRowPadding))) {}

 private:
  void RunTask(const KernelArgs& args, int64_t task, float* scratch) const override {
    const Range range = grid_.PanelsOf(task, product_.panels().count());
    const Range columns = product_.panels().ColumnsOf(range);
    ForEachBlock(grid_.RowsOf(task, rows_), kBlockRows, [&](Range rows) {
      std::array<Pair, kBlockRows> room;
      const std::span<const Pair> pairs = PairUp(args.input<float>(), rows, room);
      Multiply(args, pairs, range, scratch);
      for (const int64_t shift : {int64_t{0}, columns_}) {
        const Range half = {columns.begin + shift, columns.end + shift};
        ForEachBlock(rows, 4, [&](Range some) {
          stage_.ApplyRest(args.inputs, some, half,
                           args.output<float>() + some.begin * 2 * columns_ + half.begin);
        });
      }
    });
  }

  // A row's rounding errors, and its NaNs, reach its partner. So rows of unlike size go alone.
  std::span<const Pair> PairUp(const float* x, Range rows, std::span<Pair> room) const {
    constexpr float kMostUnlike = 64;
    const auto size = [&](int64_t row) {
      return simd::SumOfMagnitudes(x + row * 2 * depth_, 2 * depth_);
    };
    size_t count = 0;
    for (int64_t row = rows.begin; row < rows.end; row += 2) {
      if (row + 1 < rows.end) {
        const float ratio = size(row) / size(row + 1);
        if (ratio < kMostUnlike && ratio > 1 / kMostUnlike) {
          room[count++] = {row, row + 1};
          continue;
        }
        room[count++] = {row + 1, kNoRow};
      }
      room[count++] = {row, kNoRow};
    }
    return room.first(count);
  }

  void Multiply(const KernelArgs& args, std::span<const Pair> pairs, Range range,
                float* scratch) const {
    const Range columns = product_.panels().ColumnsOf(range);
    const int64_t left_stride = depth_ + kRowPadding;
    const int64_t result_stride = columns.size() + kRowPadding;
    const int64_t floats = product_.panels().floats();
    std::array<bool, 4> written{};
    for (size_t index = 0; index < kTerms.size(); ++index) {
      const Term& term = kTerms[index];
      for (size_t i = 0; i < pairs.size(); ++i) {
        SumLeft(args.input<float>(), pairs[i], term.left, scratch + left_ + i * left_stride);
      }
      product_.Multiply({scratch + left_, std::ssize(pairs), left_stride},
                        weights() + index * floats, range, scratch + result_, result_stride, {},
                        weights() + (index + 1) % kTerms.size() * floats);

      const auto deliver = [&](int quadrant, int sign) {
        for (size_t i = 0; i < pairs.size(); ++i) {
          const int64_t row = pairs[i][quadrant / 2];
          if (row == kNoRow) continue;
          const float* const result = scratch + result_ + i * result_stride;
          float* const out =
              args.output<float>() + (2 * row + quadrant % 2) * columns_ + columns.begin;
          if (written[quadrant]) {
            simd::ApplyBinary(sign > 0 ? Kind::kAdd : Kind::kSub, out, result, out, columns.size());
          } else {
            std::copy_n(result, columns.size(), out);
          }
        }
        written[quadrant] = true;
      };
      deliver(term.targets.first, 1);
      if (term.targets.sign != 0) deliver(term.targets.second, term.targets.sign);
    }
  }

  void SumLeft(const float* x, const Pair& pair, const Sum& sum, float* out) const {
    const auto source = [&](int quadrant) {
      const int64_t row = pair[quadrant / 2];
      return row == kNoRow ? zeros_.data() : x + (2 * row + quadrant % 2) * depth_;
    };
    if (sum.sign == 0) {
      std::copy_n(source(sum.first), depth_, out);
    } else {
      simd::ApplyBinary(sum.sign > 0 ? Kind::kAdd : Kind::kSub, source(sum.first),
                        source(sum.second), out, depth_);
    }
  }

  int64_t rows_;
  int64_t depth_;  // These two are a quadrant's.
  int64_t columns_;
  Grid grid_;
  Product product_;
  OutputStage stage_;
  std::vector<float> zeros_;
  int64_t left_;
  int64_t result_;
};

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const WeightProduct& form,
                                                const Grid& grid, const PrepareContext& context) {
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
                        [&problem, form = *form, grid](const PrepareContext& context) {
                          return Prepare(problem, form, grid, context);
                        }});
  }
}

}  // namespace opserve::gemm
