#include "core/backends/cpu/gemm/blocked_gemm.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

int64_t DepthOf(std::span<const Run> runs) {
  return std::transform_reduce(runs.begin(), runs.end(), int64_t{0}, std::plus(),
                               [](const Run& run) { return run.length; });
}

static_assert(kInt16SliceDepth <= kMaxInt16Depth);

// The elements lie `width` apart, and so do the pairs. Returns the scale.
float RoundColumn(const float* column, int64_t depth, int64_t width, int16_t* pairs) {
  double squares = 0;
  double largest = 0;
  for (int64_t k = 0; k < depth; ++k) {
    const double weight = column[k * width];
    squares += weight * weight;
    largest = std::max(largest, std::abs(weight));
  }
  if (!std::isfinite(squares)) return std::numeric_limits<float>::quiet_NaN();
  const double scale = std::max(std::sqrt(squares) / kRoundedColumnLength, largest / INT16_MAX);
  for (int64_t k = 0; scale > 0 && k < depth; ++k) {
    pairs[k / 2 * 2 * width + k % 2] = static_cast<int16_t>(std::lrint(column[k * width] / scale));
  }
  return static_cast<float>(scale);
}

}  // namespace

BlockedGemm::BlockedGemm(std::span<const Run> runs, int64_t columns, int64_t slice_depth,
                         DType weight_type)
    : panels_(DepthOf(runs), columns),
      weight_type_(weight_type),
      halvings_(weight_type == DType::kFloat32 || rounds() ? 0 : 1) {
  if (rounds()) slice_depth = kInt16SliceDepth;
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
  int64_t row = 0;
  for (Slice& slice : slices_) {
    const int64_t depth = slice.depth.size();
    slice.packed = {row, row + (rounds() ? 1 + CeilDiv<int64_t>(depth, 2) : depth)};
    row = slice.packed.end;
  }
  // An odd number of cache lines, so that the rows of a tile fall into different cache sets.
  pair_stride_ = (CeilDiv(slice_depth / 2 + VectorLanes(), kLine) | 1) * kLine;
}

int64_t BlockedGemm::weight_floats() const {
  return panels_.floats() / panels_.depth() * slices_.back().packed.end >> halvings_;
}

int64_t BlockedGemm::OffsetOf(int64_t panel, const Slice& slice) const {
  return (panels_.first_column(panel) * slices_.back().packed.end +
          slice.packed.begin * panels_.width(panel)) >>
         halvings_;
}

void BlockedGemm::RoundPanel(int64_t panel, const float* floats, float* packed) const {
  const int64_t width = panels_.width(panel);
  for (const Slice& slice : slices_) {
    float* const scales = packed + OffsetOf(panel, slice);
    auto* const pairs = reinterpret_cast<int16_t*>(scales + width);
    std::fill_n(pairs, 2 * (slice.packed.size() - 1) * width, 0);
    for (int64_t i = 0; i < width; ++i) {
      scales[i] = RoundColumn(floats + slice.depth.begin * width + i, slice.depth.size(), width,
                              pairs + 2 * i);
    }
  }
}

std::span<const float> BlockedGemm::WeightsOf(const float* weights, int64_t panel,
                                              const Slice& slice) const {
  return {weights + OffsetOf(panel, slice),
          static_cast<size_t>(slice.packed.size() * panels_.width(panel) >> halvings_)};
}

void BlockedGemm::Multiply(const Rows& rows, const float* weights, Range range, float* out,
                           int64_t out_stride, const TileEpilogue& epilogue,
                           const float* next_weights, float* scratch) const {
  float* const scales = rounds() ? scratch + rows.count * pair_stride_ : nullptr;
  const int64_t first_column = panels_.first_column(range.begin);
  for (size_t index = 0; index < slices_.size(); ++index) {
    const Slice& slice = slices_[index];
    const bool last = index + 1 == slices_.size();
    const std::span<const float> after = last
                                             ? WeightsOf(next_weights, range.begin, slices_.front())
                                             : WeightsOf(weights, range.begin, slices_[index + 1]);
    const Run pairs = {0, slice.packed.size() - 1};
    if (rounds()) RoundRows(rows, slice.runs, scratch, pair_stride_, scales);
    for (int64_t panel = range.begin; panel < range.end; ++panel) {
      const Range columns = panels_.ColumnsOf({panel, panel + 1});
      const int64_t offset = columns.begin - first_column;
      (rounds() ? MultiplyInt16Panel : MultiplyPanel)({
          .rows = rounds() ? Rows{scratch, rows.count, pair_stride_} : rows,
          .runs = rounds() ? std::span(&pairs, 1) : std::span(slice.runs),
          .weights = WeightsOf(weights, panel, slice).data(),
          .columns = columns.size(),
          .out = out + offset,
          .out_stride = out_stride,
          .accumulate = index > 0,
          .epilogue = last ? epilogue.AtColumn(offset) : TileEpilogue(),
          .prefetch = panel + 1 < range.end ? WeightsOf(weights, panel + 1, slice) : after,
          .weight_type = weight_type_,
          .row_scales = scales,
      });
    }
  }
}

double EstimateCycles(int64_t rows, const Panels& panels, const Grid& grid, int64_t block_rows,
                      bool int16) {
  // In floats per cycle.
  constexpr double kFromMemory = 1.5;
  constexpr double kFromCache = 12;
  const auto own_rows = static_cast<double>(CeilDiv(rows, grid.row_parts));
  const auto depth = static_cast<double>(panels.depth());
  const double weights = static_cast<double>(panels.floats()) / panels.count() *
                         CeilDiv(panels.count(), grid.panel_parts);
  const double passes = std::ceil(own_rows / static_cast<double>(block_rows));
  const double arithmetic = own_rows * weights / static_cast<double>(2 * VectorLanes());
  if (int16) {
    constexpr double kGain = 1.5;
    constexpr double kRounded = 3;  // In floats per cycle.
    return std::hypot(arithmetic / kGain, weights / 2 / kFromMemory) +
           passes * weights / 2 / kFromCache + own_rows * depth / kRounded;
  }
  return std::hypot(arithmetic, weights / kFromMemory) +
         (passes * weights + own_rows * depth) / kFromCache;
}

}  // namespace opserve::gemm
