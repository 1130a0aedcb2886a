#include "core/backends/cpu/gemm/blocked_gemm.h"

#include <cmath>
#include <numeric>

#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

int64_t DepthOf(std::span<const Run> runs) {
  return std::transform_reduce(runs.begin(), runs.end(), int64_t{0}, std::plus(),
                               [](const Run& run) { return run.length; });
}

}  // namespace

BlockedGemm::BlockedGemm(std::span<const Run> runs, int64_t columns, int64_t slice_depth,
                         DType weight_type)
    : panels_(DepthOf(runs), columns), weight_type_(weight_type) {
  // Equal slices, in whole cache lines.
  constexpr int64_t kLine = 16;
  const int64_t count = CeilDiv(panels_.depth(), slice_depth);
  slice_depth = RoundUp(CeilDiv(panels_.depth(), count), kLine);
  int64_t done = 0;
  for (Run run : runs) {
    while (run.length > 0) {
      if (done % slice_depth == 0) slices_.push_back({{}, {done, done}});
      const int64_t length = std::min(run.length, slice_depth - done % slice_depth);
      slices_.back().runs.push_back({run.offset, length});
      slices_.back().depth.end = done += length;
      run = {run.offset + length, run.length - length};
    }
  }
}

std::span<const float> BlockedGemm::WeightsOf(const float* weights, int64_t panel,
                                              const Slice& slice) const {
  const int halvings = weight_type_ == DType::kFloat32 ? 0 : 1;
  return {weights + (panels_.offset(panel, slice.depth.begin) >> halvings),
          static_cast<size_t>(slice.depth.size() * panels_.width(panel) >> halvings)};
}

void BlockedGemm::Multiply(const Rows& rows, const float* weights, Range range, float* out,
                           int64_t out_stride, const TileEpilogue& epilogue,
                           const float* next_weights) const {
  const int64_t first_column = panels_.first_column(range.begin);
  for (size_t index = 0; index < slices_.size(); ++index) {
    const Slice& slice = slices_[index];
    const bool last = index + 1 == slices_.size();
    const std::span<const float> after = last
                                             ? WeightsOf(next_weights, range.begin, slices_.front())
                                             : WeightsOf(weights, range.begin, slices_[index + 1]);
    for (int64_t panel = range.begin; panel < range.end; ++panel) {
      const Range columns = panels_.ColumnsOf({panel, panel + 1});
      const int64_t offset = columns.begin - first_column;
      MultiplyPanel({
          .rows = rows,
          .runs = slice.runs,
          .weights = WeightsOf(weights, panel, slice).data(),
          .columns = columns.size(),
          .out = out + offset,
          .out_stride = out_stride,
          .accumulate = index > 0,
          .epilogue = last ? epilogue.AtColumn(offset) : TileEpilogue(),
          .prefetch = panel + 1 < range.end ? WeightsOf(weights, panel + 1, slice) : after,
          .weight_type = weight_type_,
      });
    }
  }
}

double EstimateCycles(int64_t rows, const Panels& panels, const Grid& grid, int64_t block_rows) {
  // In floats per cycle.
  constexpr double kFromMemory = 1.5;
  constexpr double kFromCache = 12;
  const auto own_rows = static_cast<double>(CeilDiv(rows, grid.row_parts));
  const auto depth = static_cast<double>(panels.depth());
  const double weights = static_cast<double>(panels.floats()) / panels.count() *
                         CeilDiv(panels.count(), grid.panel_parts);
  const double passes = std::ceil(own_rows / static_cast<double>(block_rows));
  const double arithmetic = own_rows * weights / static_cast<double>(2 * VectorLanes());
  return std::hypot(arithmetic, weights / kFromMemory) +
         (passes * weights + own_rows * depth) / kFromCache;
}

}  // namespace opserve::gemm
