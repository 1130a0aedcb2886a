#include "core/backends/cpu/gemm/matmul.h"

#include <algorithm>
#include <utility>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/backends/cpu/gemm/blocking.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/ops/matmul.h"

namespace opserve::gemm {
namespace {

class MatmulKernel : public TaskKernel {
 public:
  MatmulKernel(const Problem& problem, const ConstantMatmul& matmul, const Blocking& blocking,
               BlockedGemm gemm, std::vector<PackedWeights> weights)
      : TaskKernel(blocking.grid, matmul.rows, blocking.rows, std::move(weights)),
        block_rows_(blocking.rows),
        gemm_(std::move(gemm)),
        stage_(problem, OutputStage::Fused::kBiasResidualAndActivation) {
    Reserve(gemm_.scratch_floats(std::min(block_rows_, matmul.rows)));
  }

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const Panels& panels = gemm_.panels();
    const Range range = piece.PanelsOf(panels.count());
    const Range columns = panels.ColumnsOf(range);
    ForEachBlock(piece.rows, block_rows_, [&](Range rows) {
      float* const out = args.output<float>() + rows.begin * panels.columns() + columns.begin;
      gemm_.Multiply(
          {args.input<float>() + rows.begin * panels.depth(), rows.size(), panels.depth()},
          weights(), range, out, panels.columns(),
          stage_.TileEpilogueAt(args.inputs, rows.begin, columns.begin), weights(), scratch);
      stage_.ApplyUnfused(args.inputs, rows, columns, out);
    });
  }

  int64_t block_rows_;
  BlockedGemm gemm_;
  OutputStage stage_;
};

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem,
                                                const ConstantMatmul& matmul,
                                                const Blocking& blocking,
                                                const PrepareContext& context) {
  std::vector<PackedWeights> weights;
  ABSL_ASSIGN_OR_RETURN(weights.emplace_back(), matmul.Pack(problem, context));
  BlockedGemm gemm(matmul.depth, matmul.columns, blocking.depth, WeightTypeOf(problem),
                   blocking.vectors);
  ABSL_RETURN_IF_ERROR(PairIfChosen(problem, blocking, context, gemm, weights));
  return std::make_unique<MatmulKernel>(problem, matmul, blocking, std::move(gemm),
                                        std::move(weights));
}

}  // namespace

std::optional<ConstantMatmul> ConstantMatmul::Of(const Problem& problem) {
  const MatmulParams::Factor y = MatmulParams(problem).y;
  const size_t rank = y.shape.size();
  const int64_t depth = y.shape[rank - 2];
  const int64_t columns = y.shape[rank - 1];
  if (problem.attrs.Bool("trans_x") || problem.input(1).elements() != depth * columns) {
    return std::nullopt;
  }
  return ConstantMatmul{problem.input().elements() / depth, depth, columns, y.strides[rank - 2],
                        y.strides[rank - 1]};
}

absl::StatusOr<PackedWeights> ConstantMatmul::Pack(const Problem& problem,
                                                   const PrepareContext& context) const {
  const BlockedGemm gemm(depth, columns, depth, WeightTypeOf(problem));
  const Tensor& source = problem.inputs[1].constant;
  const auto rows_of = [this](const auto* elements) {
    return [=, this](int64_t k) {
      return [=, this](int64_t n) { return elements[k * row_stride + n * column_stride]; };
    };
  };
  const auto pack = [&](float* packed) {
    if (source.type().dtype == DType::kFloat32)
      return gemm.Pack(rows_of(source.as<float>()), packed);
    gemm.panels().Pack(rows_of(source.as<uint16_t>()), reinterpret_cast<uint16_t*>(packed));
  };
  return PackedWeights::Get(
      source,
      absl::StrCat(Name(WeightTypeOf(problem)),
                   problem.attrs.Bool("trans_y") ? " transposed panels" : " panels"),
      gemm.weight_floats(), context, pack);
}

void AddMatmulVariants(const Problem& problem, int threads, Variants& variants) {
  const std::optional<ConstantMatmul> matmul = ConstantMatmul::Of(problem);
  if (!matmul) return;
  const Panels panels(matmul->depth, matmul->columns);
  std::vector<Blocking> blockings =
      BlockingsFor(matmul->rows, 1, panels, threads, /*gemms=*/1, WeightTypeOf(problem));
  AddPairedBlockings(problem, matmul->rows, panels, blockings);
  for (const Blocking& blocking : blockings) {
    variants.push_back({absl::StrCat(blocking.FamilyOf("matmul"), "(", blocking.ToString(), ")"),
                        blocking.cycles,
                        [&problem, matmul = *matmul, blocking](const PrepareContext& context) {
                          return Prepare(problem, matmul, blocking, context);
                        }});
  }
}

}  // namespace opserve::gemm
