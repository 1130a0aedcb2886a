// blockwise_matmul. One row is multiplied as its weights are widened in registers. For more rows, a
// slice of a panel is widened once, into the first-level cache, for the float microkernel.

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/backends/cpu/gemm/blockwise_microkernels.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/ops/quantized_products.h"

namespace opserve::gemm {
namespace {

constexpr int64_t kSliceDepth = 256;
constexpr int64_t kBlockRows = 132;

// The packed form, which divides large blocks so that a slice has whole ones.
struct Format {
  explicit Format(const BlockwiseParams& p)
      : per_word(32 / p.bits),
        block(p.block >= p.depth ? std::gcd(RoundUp(p.depth, per_word), kSliceDepth)
                                 : std::gcd(p.block, kSliceDepth)),
        blocks(CeilDiv(p.depth, block)),
        width(2 * VectorLanes()),
        panels(CeilDiv(p.columns, width)),
        block_floats(((p.one_zero ? 1 : 2) + block / per_word) * width) {}

  int64_t per_word;
  int64_t block;
  int64_t blocks;
  int64_t width;
  int64_t panels;
  int64_t block_floats;
};

// Signed weights and their zero points are moved up, so that no weight is negative.
int ShiftOf(const BlockwiseParams& p) { return p.is_signed ? 1 << (p.bits - 1) : 0; }

void PackColumn(const Problem& problem, const BlockwiseParams& p, const Format& format,
                int64_t column, float* out) {
  const void* const weights = problem.inputs[1].constant.data();
  for (int64_t first = 0; first < p.depth; first += format.block) {
    const int64_t at = first / p.block * p.columns + column;
    *std::exchange(out, out + format.width) = problem.inputs[2].constant.as<float>()[at];
    if (!p.one_zero) {
      *std::exchange(out, out + format.width) =
          problem.inputs[3].constant.as<float>()[at] + static_cast<float>(ShiftOf(p));
    }
    for (int64_t k = first; k < first + format.block; k += format.per_word) {
      uint32_t word = 0;
      for (int64_t j = 0; j < std::min(format.per_word, p.depth - k); ++j) {
        word |= static_cast<uint32_t>(p.At(weights, k + j, column) + ShiftOf(p)) << (j * p.bits);
      }
      *std::exchange(out, out + format.width) = std::bit_cast<float>(word);
    }
  }
}

absl::StatusOr<PackedWeights> Pack(const Problem& problem, const PrepareContext& context) {
  const BlockwiseParams p(problem);
  const Format format(p);
  const int64_t panel_floats = format.blocks * format.block_floats;
  const auto pack = [&](float* packed) {
    ParallelFor(format.panels, p.depth * p.columns > 16384, [&](int64_t panel) {
      float* const out = packed + panel * panel_floats;
      std::fill_n(out, panel_floats, 0.0F);
      for (int64_t i = 0; i < std::min(format.width, p.columns - panel * format.width); ++i) {
        PackColumn(problem, p, format, panel * format.width + i, out + i);
      }
    });
  };
  const std::string name = absl::StrCat(
      "blocks of ", p.block, " in ", p.depth, " with ", p.bits, " bits, ", p.row_stride, " and ",
      p.column_stride, " apart ", context.weights.IdentityOf(problem.inputs[2].constant),
      context.weights.IdentityOf(problem.inputs[3].constant));
  return PackedWeights::Get(problem.inputs[1].constant, name, format.panels * panel_floats, context,
                            pack);
}

class BlockwiseKernel : public TaskKernel {
 public:
  BlockwiseKernel(const Problem& problem, const Grid& grid, PackedWeights weights)
      : TaskKernel(grid, BlockwiseParams(problem).rows, kBlockRows, {std::move(weights)}),
        params_(problem),
        format_(params_),
        zero_(*problem.inputs[3].constant.as<float>() + static_cast<float>(ShiftOf(params_))),
        by_row_(params_.rows <= 2 && params_.depth % format_.block == 0),
        stage_(problem, by_row_ ? OutputStage::Fused::kNothing
                                : OutputStage::Fused::kBiasResidualAndActivation) {
    Reserve(kSliceDepth * format_.width);
  }

  bool has_packed(size_t input) const override { return input >= 1 && input <= 3; }

 private:
  BlockwisePanel PanelAt(int64_t panel, int64_t block) const {
    return {weights() + (panel * format_.blocks + block) * format_.block_floats, params_.bits,
            format_.block / format_.per_word, params_.one_zero ? &zero_ : nullptr};
  }

  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const Range panels = piece.PanelsOf(format_.panels);
    const Range columns = {panels.begin * format_.width,
                           std::min(panels.end * format_.width, params_.columns)};
    ForEachBlock(piece.rows, kBlockRows, [&](Range rows) {
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        by_row_ ? MultiplyByRow(args, rows, panel, scratch)
                : MultiplyBySlice(args, rows, panel, scratch);
      }
      stage_.ApplyUnfused(args.inputs, rows, columns,
                          args.output<float>() + rows.begin * params_.columns + columns.begin);
    });
  }

  void MultiplyByRow(const KernelArgs& args, Range rows, int64_t panel, float* scratch) const {
    const int64_t column = panel * format_.width;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      MultiplyBlockwiseRow(PanelAt(panel, 0), args.input<float>() + row * params_.depth,
                           format_.blocks, scratch);
      std::copy_n(scratch, std::min(format_.width, params_.columns - column),
                  args.output<float>() + row * params_.columns + column);
    }
  }

  void MultiplyBySlice(const KernelArgs& args, Range rows, int64_t panel, float* scratch) const {
    const int64_t column = panel * format_.width;
    const int64_t columns = std::min(format_.width, params_.columns - column);
    for (int64_t first = 0; first < params_.depth; first += kSliceDepth) {
      const gemm::Run run = {first, std::min(kSliceDepth, params_.depth - first)};
      WidenBlocks(PanelAt(panel, first / format_.block), CeilDiv(run.length, format_.block),
                  CeilDiv(columns, VectorLanes()), scratch);
      const bool last = first + run.length == params_.depth;
      MultiplyPanel({
          .rows = {args.input<float>() + rows.begin * params_.depth, rows.size(), params_.depth},
          .runs = {&run, 1},
          .weights = scratch,
          .columns = columns,
          .out = args.output<float>() + rows.begin * params_.columns + column,
          .out_stride = params_.columns,
          .accumulate = first > 0,
          .epilogue =
              last ? stage_.TileEpilogueAt(args.inputs, rows.begin, column) : TileEpilogue(),
      });
    }
  }

  BlockwiseParams params_;
  Format format_;
  float zero_;
  bool by_row_;
  OutputStage stage_;
};

}  // namespace

void AddBlockwiseVariants(const Problem& problem, int threads, Variants& variants) {
  const BlockwiseParams p(problem);
  const Format format(p);
  if (format.block % format.per_word != 0) return;
  const auto weights = static_cast<double>(p.depth * p.columns);
  // Widening a weight costs as much as about three rows.
  const auto work = [&](int64_t rows) { return weights * static_cast<double>(rows + 3); };
  for (const Grid& grid : GridsFor(p.rows, format.panels, work(p.rows), threads)) {
    const auto prepare =
        [&problem, grid](const PrepareContext& context) -> absl::StatusOr<std::unique_ptr<Kernel>> {
      ABSL_ASSIGN_OR_RETURN(PackedWeights packed, Pack(problem, context));
      return std::make_unique<BlockwiseKernel>(problem, grid, std::move(packed));
    };
    variants.push_back(
        {absl::StrCat("blockwise(split=", grid.name, ")"),
         work(CeilDiv(p.rows, grid.row_parts)) / static_cast<double>(grid.panel_parts), prepare});
  }
}

}  // namespace opserve::gemm
