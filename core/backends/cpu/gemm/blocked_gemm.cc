#include "core/backends/cpu/gemm/blocked_gemm.h"

#include <hwy/base.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/backends/cpu/gemm/integer_microkernels.h"
#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

int64_t DepthOf(std::span<const Run> runs) {
  return std::transform_reduce(runs.begin(), runs.end(), int64_t{0}, std::plus(),
                               [](const Run& run) { return run.length; });
}

static_assert(kRoundedSliceDepth <= kMaxInt16Depth);

// The elements lie `width` apart, and so do the words and floats of the result. See
// MultiplyRoundedPanel for its form.
template <typename Integer>
void RoundColumn(const float* column, int64_t depth, int64_t width, float* out) {
  constexpr bool kBytes = sizeof(Integer) == 1;
  constexpr int64_t kPerWord = sizeof(float) / sizeof(Integer);
  double squares = 0;
  double largest = 0;
  for (int64_t k = 0; k < depth; ++k) {
    const double weight = column[k * width];
    squares += weight * weight;
    largest = std::max(largest, std::abs(weight));
  }
  // Two weights of 7 bits cannot saturate.
  const double scale =
      kBytes ? largest / (ByteProductsSaturate() ? 64 : INT8_MAX)
             : std::max(std::sqrt(squares) / kRoundedColumnLength, largest / INT16_MAX);
  *out =
      std::isfinite(squares) ? static_cast<float>(scale) : std::numeric_limits<float>::quiet_NaN();
  auto* const words = reinterpret_cast<Integer*>(out + (kBytes ? 2 : 1) * width);
  int64_t sum = 0;
  for (int64_t k = 0; *out > 0 && k < depth; ++k) {
    const int64_t steps = std::lrint(column[k * width] / scale);
    words[k / kPerWord * kPerWord * width + k % kPerWord] = static_cast<Integer>(steps);
    sum += steps;
  }
  if (kBytes) out[width] = static_cast<float>(sum);
}

int64_t WordsOf(int64_t depth, DType type) {
  return CeilDiv<int64_t>(depth * static_cast<int64_t>(SizeOf(type)), sizeof(float));
}

}  // namespace

DType WeightTypeOf(const Problem& problem) {
  switch (problem.math.approximation) {
    case Approximation::kNone:
      return problem.input(1).dtype;
    case Approximation::kHalfWeights:
      return DType::kFloat16;
    case Approximation::kInt8:
      return DType::kInt8;
    default:
      return DType::kInt16;
  }
}

BlockedGemm::BlockedGemm(std::span<const Run> runs, int64_t columns, int64_t slice_depth,
                         DType weight_type, int vectors)
    : panels_(DepthOf(runs), columns),
      weight_type_(weight_type),
      vectors_(vectors),
      halvings_(weight_type == DType::kFloat32 || rounds() ? 0 : 1) {
  if (rounds()) slice_depth = kRoundedSliceDepth;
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
    const int64_t scales = weight_type == DType::kInt8 ? 2 : 1;
    slice.packed = {row, row + (rounds() ? scales + WordsOf(depth, weight_type) : depth)};
    row = slice.packed.end;
  }
  // An odd number of cache lines, so that the rows of a tile fall into different cache sets.
  rounded_stride_ = (CeilDiv(WordsOf(slice_depth, weight_type) + VectorLanes(), kLine) | 1) * kLine;
}

int64_t BlockedGemm::weight_floats() const {
  return panels_.floats() / panels_.depth() * slices_.back().packed.end >> halvings_;
}

int64_t BlockedGemm::scratch_floats(int64_t rows) const {
  if (!slices_.front().pairing.empty()) return PairedScratchFloats(rows);
  return rounds()
             ? rows * (rounded_stride_ + static_cast<int64_t>(sizeof(RowScale) / sizeof(float)))
             : 0;
}

int64_t BlockedGemm::pairing_floats() const {
  return std::ssize(slices_) * panels_.count() *
         static_cast<int64_t>(sizeof(PairedColumns) / sizeof(float));
}

void BlockedGemm::FillPairing(const float* weights, float* table) const {
  const std::span all(reinterpret_cast<PairedColumns*>(table), slices_.size() * panels_.count());
  ParallelFor(std::ssize(all), [&](int64_t index) {
    const Slice& slice = slices_[index / panels_.count()];
    const int64_t panel = index % panels_.count();
    all[index] =
        MeasureColumns(weights + OffsetOf(panel, slice), slice.depth.size(), panels_.width(panel));
  });
  for (size_t i = 0; i < all.size(); i += panels_.count()) {
    ShareSize(all.subspan(i, panels_.count()));
  }
}

void BlockedGemm::Pair(const float* table) {
  const auto* next = reinterpret_cast<const PairedColumns*>(table);
  for (Slice& slice : slices_) {
    slice.pairing = {std::exchange(next, next + panels_.count()),
                     static_cast<size_t>(panels_.count())};
    // A sparse panel is left out, since few rows have enough large elements for it.
    for (const PairedColumns& columns : slice.pairing) {
      if (3 * columns.small_weights > slice.depth.size()) continue;
      slice.small_weights = std::max(slice.small_weights, columns.small_weights);
    }
  }
}

int64_t BlockedGemm::OffsetOf(int64_t panel, const Slice& slice) const {
  return (panels_.first_column(panel) * slices_.back().packed.end +
          slice.packed.begin * panels_.width(panel)) >>
         halvings_;
}

void BlockedGemm::RoundPanel(int64_t panel, const float* floats, float* packed) const {
  const int64_t width = panels_.width(panel);
  for (const Slice& slice : slices_) {
    const float* const in = floats + slice.depth.begin * width;
    float* const out = packed + OffsetOf(panel, slice);
    if (!rounds()) {
      std::transform(in, in + slice.depth.size() * width, reinterpret_cast<hwy::float16_t*>(out),
                     hwy::F16FromF32);
      continue;
    }
    std::fill_n(out, slice.packed.size() * width, 0.0F);
    const auto round = weight_type_ == DType::kInt8 ? RoundColumn<int8_t> : RoundColumn<int16_t>;
    for (int64_t i = 0; i < width; ++i) round(in + i, slice.depth.size(), width, out + i);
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
  auto* const scales =
      rounds() ? reinterpret_cast<RowScale*>(scratch + rows.count * rounded_stride_) : nullptr;
  const int64_t first_column = panels_.first_column(range.begin);
  for (size_t index = 0; index < slices_.size(); ++index) {
    const Slice& slice = slices_[index];
    const bool last = index + 1 == slices_.size();
    const std::span<const float> after = last
                                             ? WeightsOf(next_weights, range.begin, slices_.front())
                                             : WeightsOf(weights, range.begin, slices_[index + 1]);
    const Run words = {0, WordsOf(slice.depth.size(), weight_type_)};
    if (rounds()) RoundRows(rows, slice.runs, weight_type_, scratch, rounded_stride_, scales);
    PairedRows paired{};
    if (slice.small_weights >= 0) {
      // So at least this share of each sum's terms have two factors that are not small.
      constexpr int64_t kShare = 32;
      paired = PairRows(rows, slice.runs, slice.pairing[0].size,
                        slice.small_weights + CeilDiv(slice.depth.size(), kShare), scratch);
    }
    for (int64_t panel = range.begin, next = 0; panel < range.end; panel = next) {
      const bool two = vectors_ == 4 && panel + 1 < range.end &&
                       panels_.width(panel + 1) == panels_.width(panel);
      next = panel + (two ? 2 : 1);
      const Range columns = panels_.ColumnsOf({panel, next});
      const int64_t offset = columns.begin - first_column;
      const PanelGemm gemm = {
          .rows = rounds() ? Rows{scratch, rows.count, rounded_stride_} : rows,
          .runs = rounds() ? std::span(&words, 1) : std::span(slice.runs),
          .weights = WeightsOf(weights, panel, slice).data(),
          .columns = columns.size(),
          .out = out + offset,
          .out_stride = out_stride,
          .accumulate = index > 0,
          .epilogue = last ? epilogue.AtColumn(offset) : TileEpilogue(),
          .prefetch = next < range.end ? WeightsOf(weights, next, slice) : after,
          .weight_type = weight_type_,
          .row_scales = scales,
          .panel_stride = two ? OffsetOf(panel + 1, slice) - OffsetOf(panel, slice) : 0,
      };
      if (paired.paired > 0 && slice.pairing[panel].small_weights <= slice.small_weights) {
        MultiplyPairedPanel(gemm, paired, slice.pairing[panel]);
      } else {
        rounds() ? MultiplyRoundedPanel(gemm) : MultiplyPanel(gemm);
      }
    }
  }
}

double EstimateCycles(int64_t rows, const Panels& panels, const Grid& grid, int64_t block_rows,
                      DType weight_type) {
  // In floats per cycle.
  constexpr double kFromMemory = 1.5;
  constexpr double kFromCache = 12;
  const auto own_rows = static_cast<double>(CeilDiv(rows, grid.row_parts));
  const auto depth = static_cast<double>(panels.depth());
  const double weights = static_cast<double>(panels.floats()) / panels.count() *
                         CeilDiv(panels.count(), grid.panel_parts);
  const double passes = std::ceil(own_rows / static_cast<double>(block_rows));
  const double arithmetic = own_rows * weights / static_cast<double>(2 * VectorLanes());
  const double read = weights * static_cast<double>(SizeOf(weight_type)) / sizeof(float);
  if (IsRounded(weight_type)) {
    const double gain = weight_type == DType::kInt8 ? 2.5 : 1.5;
    constexpr double kRounded = 3;  // In floats per cycle.
    return std::hypot(arithmetic / gain, read / kFromMemory) + passes * read / kFromCache +
           own_rows * depth / kRounded;
  }
  return std::hypot(arithmetic, read / kFromMemory) +
         (passes * read + own_rows * depth) / kFromCache;
}

}  // namespace opserve::gemm
