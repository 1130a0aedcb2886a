// Products whose right factor cannot be packed in advance, because it is computed or is a batch of
// matrices. Each panel of it is packed just before it is used. A library would generate code for
// each new shape, which takes longer than most such products do.

#include <algorithm>

#include "core/backends/cpu/gemm/matmul.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/panels.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/backends/cpu/simd/products.h"
#include "core/base/numbers.h"
#include "core/ops/matmul.h"

namespace opserve::gemm {
namespace {

constexpr int64_t kBlockRows = 288;
constexpr int64_t kSliceDepth = 256;

// With very few rows or columns, packing would take longer than multiplying.
enum class Method : uint8_t { kPanels, kDotProducts, kWeightedRows };

Method MethodFor(const MatmulParams& params) {
  const size_t rank = params.x.shape.size();
  const int64_t rows = params.x.shape[rank - 2];
  if (params.x.strides.back() != 1) return Method::kPanels;
  if (params.y.strides[rank - 2] == 1) {
    return std::min(rows, params.y.shape.back()) <= 4 ? Method::kDotProducts : Method::kPanels;
  }
  return rows <= 2 ? Method::kWeightedRows : Method::kPanels;
}

class BatchedMatmulKernel : public TaskKernel {
 public:
  BatchedMatmulKernel(const Problem& problem, const Grid& grid)
      : TaskKernel(grid, problem.output().elements() / problem.output().shape.back(), kBlockRows,
                   {}),
        params_(problem),
        shape_(problem.output().shape),
        rank_(std::ssize(shape_)),
        rows_(shape_[rank_ - 2]),
        panels_(params_.x.shape.back(), shape_.back()),
        method_(MethodFor(params_)),
        stage_(problem, method_ == Method::kPanels ? OutputStage::Fused::kBiasResidualAndActivation
                                                   : OutputStage::Fused::kNothing),
        panel_(Reserve(kSliceDepth * panels_.width(panels_.count() - 1))),
        left_(Reserve(problem.attrs.Bool("trans_x") ? kBlockRows * kSliceDepth : 0)) {}

  bool has_packed(size_t /*input*/) const override { return false; }

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const Range range = piece.PanelsOf(panels_.count());
    const Range columns = panels_.ColumnsOf(range);
    ForEachBand(piece.rows, rows_, kBlockRows, [&](int64_t sample, Range rows) {
      StridedMatrix x = MatrixOf(params_.x, args.input<float>(), sample);
      const StridedMatrix y = MatrixOf(params_.y, args.input<float>(1), sample);
      x.data += rows.begin * x.row_stride;
      rows = {sample * rows_ + rows.begin, sample * rows_ + rows.end};
      float* const out = args.output<float>() + rows.begin * panels_.columns() + columns.begin;
      if (method_ == Method::kDotProducts) {
        simd::DotProducts(x.data, rows.size(), y.data + columns.begin * y.column_stride,
                          columns.size(), panels_.depth(), nullptr, out, panels_.columns());
      } else if (method_ == Method::kWeightedRows) {
        for (int64_t i = 0; i < rows.size(); ++i) {
          simd::SumWeightedRows(x.data + i * x.row_stride, y.data + columns.begin, panels_.depth(),
                                y.row_stride, columns.size(), out + i * panels_.columns());
        }
      } else {
        ForEachBlock({0, panels_.depth()}, kSliceDepth,
                     [&](Range depth) { MultiplySlice(args, x, y, rows, depth, range, scratch); });
      }
      stage_.ApplyUnfused(args.inputs, rows, columns, out);
    });
  }

  StridedMatrix MatrixOf(const MatmulParams::Factor& factor, const float* data,
                         int64_t sample) const {
    for (int64_t axis = rank_ - 3; axis >= 0; sample /= shape_[axis--]) {
      if (factor.shape[axis] > 1) data += sample % shape_[axis] * factor.strides[axis];
    }
    return {data, factor.strides[rank_ - 2], factor.strides[rank_ - 1]};
  }

  // `x` starts at the first of `rows`, which are numbered through the batch.
  void MultiplySlice(const KernelArgs& args, StridedMatrix x, const StridedMatrix& y, Range rows,
                     Range depth, Range range, float* scratch) const {
    x.data += depth.begin * x.column_stride;
    Rows left = {x.data, rows.size(), x.row_stride};
    if (x.column_stride != 1) {
      CopyBlock(x, rows.size(), depth.size(), scratch + left_, kSliceDepth);
      left = {scratch + left_, rows.size(), kSliceDepth};
    }
    const gemm::Run run = {0, depth.size()};
    for (int64_t panel = range.begin; panel < range.end; ++panel) {
      const Range columns = panels_.ColumnsOf({panel, panel + 1});
      CopyBlock({y.data + depth.begin * y.row_stride + columns.begin * y.column_stride,
                 y.row_stride, y.column_stride},
                depth.size(), columns.size(), scratch + panel_, panels_.width(panel));
      MultiplyPanel({.rows = left,
                     .runs = {&run, 1},
                     .weights = scratch + panel_,
                     .columns = columns.size(),
                     .out = args.output<float>() + rows.begin * panels_.columns() + columns.begin,
                     .out_stride = panels_.columns(),
                     .accumulate = depth.begin > 0,
                     .epilogue = depth.end == panels_.depth()
                                     ? stage_.TileEpilogueAt(args.inputs, rows.begin, columns.begin)
                                     : TileEpilogue()});
    }
  }

  MatmulParams params_;
  Shape shape_;  // Of the output.
  int64_t rank_;
  int64_t rows_;  // Of each matrix.
  Panels panels_;
  Method method_;
  OutputStage stage_;
  int64_t panel_;
  int64_t left_;
};

}  // namespace

void AddBatchedMatmulVariants(const Problem& problem, int threads, Variants& variants) {
  if (problem.inputs[1].constant && ConstantMatmul::Of(problem)) return;
  const Shape& shape = problem.output().shape;
  const int64_t rows = problem.output().elements() / shape.back();
  const int64_t samples = rows / shape[shape.size() - 2];
  const Panels panels(MatmulParams(problem).x.shape.back(), shape.back());
  const double work = static_cast<double>(rows) * static_cast<double>(panels.floats());
  for (const Grid& grid : GridsFor(rows, panels.count(), work, threads)) {
    // Packing a panel takes about as long as multiplying this many rows by it.
    constexpr int64_t kPackingRows = 6;
    const int64_t own_rows =
        CeilDiv(rows, grid.row_parts) + kPackingRows * CeilDiv(samples, grid.row_parts);
    const double cycles =
        static_cast<double>(own_rows) * panels.depth() * CeilDiv(panels.count(), grid.panel_parts);
    variants.push_back({absl::StrCat("batched_matmul(split=", grid.name, ")"), cycles,
                        [&problem, grid](const PrepareContext& /*context*/) {
                          return std::make_unique<BatchedMatmulKernel>(problem, grid);
                        }});
  }
}

}  // namespace opserve::gemm
