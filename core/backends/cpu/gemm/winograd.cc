// 3x3 convolutions by Winograd's minimal filtering. Each thread takes a block of tiles through the
// input transform, one product per point and the output transform, so that they stay in its cache.
//
// A tile's outputs are differences of its transformed points, so each inherits the rounding error
// of the largest point, and any NaN. A tile whose points are far larger than one of its output
// pixels is computed again as a direct convolution.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/backends/cpu/gemm/blocking.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/backends/cpu/gemm/winograd_filter.h"
#include "core/backends/cpu/simd/vector_reductions.h"
#include "core/base/host.h"
#include "core/base/numbers.h"
#include "core/ops/conv.h"

namespace opserve::gemm {
namespace {

constexpr int kMaxPoints = 64;
constexpr int64_t kSliceDepth = 512;
// How much larger than a pixel's mean output a point may be. On noise the largest is about 15 times
// as large, and errors stay below 2e-6 of it.
constexpr float kMaxGrowth = 256;

struct Tiling {
  Tiling(const ConvParams& conv, TileShape tile_shape)
      : shape(tile_shape),
        across(CeilDiv<int64_t>(conv.window[1].output, shape.width)),
        per_sample(CeilDiv<int64_t>(conv.window[0].output, shape.height) * across),
        count(conv.batch * per_sample) {}

  struct Place {
    int64_t sample;
    int64_t y;  // The position of the tile's first output.
    int64_t x;
  };
  Place PlaceOf(int64_t tile) const {
    return {tile / per_sample, tile % per_sample / across * shape.height,
            tile % across * shape.width};
  }

  TileShape shape;
  int64_t across;
  int64_t per_sample;
  int64_t count;
};

// An odd number of cache lines, so that the points of a tile fall into different cache sets.
int64_t SpreadStride(int64_t floats) {
  constexpr int64_t kLine = 16;
  return (CeilDiv(floats, kLine) | 1) * kLine;
}

// Takes `count` positions of the padded image from `first` on, and returns those that lie inside
// the image, in the image's coordinates.
Range InImage(const WindowAxis& axis, int64_t first, int64_t count) {
  first -= axis.pad_before;
  return {std::max<int64_t>(first, 0), std::min(first + count, axis.input)};
}

class WinogradKernel : public TaskKernel {
 public:
  WinogradKernel(const Problem& problem, const Tiling& tiling, const Grid& grid, int64_t block,
                 int vectors, const WinogradFilter& filter)
      : TaskKernel(grid, tiling.count, block, filter.parts()),
        filter_(filter),
        conv_(problem),
        tiling_(tiling),
        block_(std::min(block, tiling.count)),
        gemm_(conv_.group_inputs, conv_.group_outputs, kSliceDepth, WeightTypeOf(problem), vectors),
        max_panels_(CeilDiv(gemm_.panels().count(), grid.panel_parts)),
        stage_(problem, OutputStage::Fused::kBiasResidualAndActivation),
        direct_stage_(problem, OutputStage::Fused::kNothing),
        zeros_(conv_.group_inputs),
        in_stride_(SpreadStride(block_ * conv_.group_inputs)),
        out_stride_(SpreadStride(block_ * MaxColumns())),
        transformed_(Reserve(tiling.shape.points() * in_stride_)),
        sums_(Reserve(tiling.shape.points() * out_stride_)),
        gemm_scratch_(Reserve(gemm_.scratch_floats(block_))) {}

 private:
  // The last panel may be wider than the others.
  int64_t MaxColumns() const {
    const Panels& panels = gemm_.panels();
    return (max_panels_ - 1) * panels.width(0) +
           std::max(panels.width(0), panels.width(panels.count() - 1));
  }

  // How many of the lanes that the output transform adds up belong to channels with weights.
  float NonzeroLanes(Range columns) const {
    const float* const scales = filter_.scales();
    const int64_t dead = std::count(scales + columns.begin, scales + columns.end, 0.0F);
    return static_cast<float>(std::max<int64_t>(columns.size() - dead, 1) *
                              RoundUp(columns.size(), VectorLanes())) /
           static_cast<float>(columns.size());
  }

  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const Panels& panels = gemm_.panels();
    ForEachBlock(piece.rows, block_, [&](Range tiles) {
      for (int64_t i = 0; i < tiles.size(); ++i) {
        ReadTile(args.input<float>(), tiles.begin + i, scratch + transformed_ + i * panels.depth());
      }
      ForEachBlock(piece.PanelsOf(panels.count()), max_panels_,
                   [&](Range range) { MultiplyAndWrite(args, tiles, range, scratch); });
    });
  }

  void MultiplyAndWrite(const KernelArgs& args, Range tiles, Range range, float* scratch) const {
    const Panels& panels = gemm_.panels();
    const Range columns = panels.ColumnsOf(range);
    const int points = tiling_.shape.points();
    float* const sums = scratch + sums_;
    for (int point = 0; point < points; ++point) {
      gemm_.Multiply({scratch + transformed_ + point * in_stride_, tiles.size(), panels.depth()},
                     filter_.Point(point), range, sums + point * out_stride_, columns.size(), {},
                     filter_.Point((point + 1) % points), scratch + gemm_scratch_);
    }
    const float max_ratio = kMaxGrowth / NonzeroLanes(columns);
    for (int64_t i = 0; i < tiles.size(); ++i) {
      WriteTile(args, tiles.begin + i, range, sums + i * columns.size(), max_ratio);
    }
  }

  void ReadTile(const float* images, int64_t tile, float* out) const {
    const auto& [down, across] = conv_.window;
    const int64_t channels = conv_.group_inputs;
    const Tiling::Place place = tiling_.PlaceOf(tile);
    const int64_t top = place.y - down.pad_before;
    const int64_t left = place.x - across.pad_before;
    std::array<const float*, kMaxPoints> pixels;
    auto* next = pixels.data();
    for (int64_t y = top; y < top + tiling_.shape.height + 2; ++y) {
      const bool line_inside = y >= 0 && y < down.input;
      const int64_t line = (place.sample * down.input + y) * across.input;
      for (int64_t x = left; x < left + tiling_.shape.width + 2; ++x) {
        const bool inside = line_inside && x >= 0 && x < across.input;
        *next++ = inside ? images + (line + x) * channels : zeros_.data();
      }
    }
    TransformInput(tiling_.shape, pixels.data(), channels, out, in_stride_);
  }

  void WriteTile(const KernelArgs& args, int64_t tile, Range range, const float* sums,
                 float max_ratio) const {
    const Range columns = gemm_.panels().ColumnsOf(range);
    const int64_t height = conv_.window[0].output;
    const int64_t width = conv_.window[1].output;
    const int64_t channels = conv_.group_outputs;
    const Tiling::Place place = tiling_.PlaceOf(tile);
    const int64_t first = (place.sample * height + place.y) * width + place.x;
    OutputTile output = {
        .in = sums,
        .stride = out_stride_,
        .channels = columns.size(),
        .lines = std::min<int64_t>(tiling_.shape.height, height - place.y),
        .pixels = std::min<int64_t>(tiling_.shape.width, width - place.x),
        .out = args.output<float>() + first * channels + columns.begin,
        .line_stride = width * channels,
        .pixel_stride = channels,
        .epilogue = stage_.TileEpilogueAt(args.inputs, first, columns.begin),
        .scales = filter_.scales() + columns.begin,
        .max_point = INFINITY,
        .max_ratio = max_ratio,
    };
    // In so small a tile, one outlier can lie in the window of every pixel, so no pixel is small
    // enough to fail the ratio test. An output that gives the outlier a weight of zero would still
    // inherit its rounding error, so compare the points with the inputs too.
    if (output.lines <= 3 && output.pixels <= 3) {
      output.max_point = kMaxGrowth * InputMagnitude(args.input<float>(), place);
    }
    const bool accurate = TransformOutput(tiling_.shape, output);
    for (int64_t y = 0; y < output.lines; ++y) {
      float* const out = output.out + y * output.line_stride;
      if (!accurate) {
        SumTaps(args.input<float>(), {place.sample, place.y + y, place.x}, output.pixels, range,
                out);
      }
      (accurate ? stage_ : direct_stage_)
          .ApplyUnfused(args.inputs, {first + y * width, first + y * width + output.pixels},
                        columns, out);
    }
  }

  const float* PixelAt(const float* images, int64_t sample, int64_t y, int64_t x) const {
    const auto& [down, across] = conv_.window;
    return images + ((sample * down.input + y) * across.input + x) * conv_.group_inputs;
  }

  // The mean magnitude in the first or the last corner of what a tile reads, whichever is smaller.
  float InputMagnitude(const float* images, const Tiling::Place& place) const {
    const auto& [down, across] = conv_.window;
    const Range lines = InImage(down, place.y, tiling_.shape.height + 2);
    const Range pixels = InImage(across, place.x, tiling_.shape.width + 2);
    if (lines.size() <= 0 || pixels.size() <= 0) return 0;
    const int64_t half = std::max<int64_t>(pixels.size() / 2, 1);
    const int64_t count = half * conv_.group_inputs;
    const auto size = [&](int64_t y, int64_t x) {
      return simd::SumOfMagnitudes(PixelAt(images, place.sample, y, x), count);
    };
    return std::min(size(lines.begin, pixels.begin), size(lines.end - 1, pixels.end - half)) /
           static_cast<float>(count);
  }

  // Computes `count` outputs of a line directly, from `place` on, without the output stage.
  void SumTaps(const float* images, const Tiling::Place& place, int64_t count, Range range,
               float* out) const {
    const auto& [down, across] = conv_.window;
    const Panels& panels = gemm_.panels();
    const Range all = panels.ColumnsOf(range);
    const int64_t stride = conv_.group_outputs;
    const gemm::Run depth = {0, panels.depth()};
    for (int64_t x = 0; x < count; ++x) std::fill_n(out + x * stride, all.size(), 0.0F);
    for (int tap = 0; tap < 9; ++tap) {
      const Range line = InImage(down, place.y + tap / 3, 1);
      const Range pixels = InImage(across, place.x + tap % 3, count);
      if (line.size() <= 0 || pixels.size() <= 0) continue;
      const int64_t skipped = pixels.begin + across.pad_before - place.x - tap % 3;
      for (int64_t panel = range.begin; panel < range.end; ++panel) {
        const Range columns = panels.ColumnsOf({panel, panel + 1});
        MultiplyPanel({
            .rows = {PixelAt(images, place.sample, line.begin, pixels.begin), pixels.size(),
                     panels.depth()},
            .runs = {&depth, 1},
            .weights = filter_.Tap(tap / 3, tap % 3) + panels.offset(panel, 0),
            .columns = columns.size(),
            .out = out + skipped * stride + columns.begin - all.begin,
            .out_stride = stride,
            .accumulate = true,
        });
      }
    }
  }

  WinogradFilter filter_;
  ConvParams conv_;
  Tiling tiling_;
  int64_t block_;
  BlockedGemm gemm_;
  int64_t max_panels_;  // Those whose sums a thread holds at once.
  OutputStage stage_;
  OutputStage direct_stage_;
  std::vector<float> zeros_;
  int64_t in_stride_;  // From one point to the next.
  int64_t out_stride_;
  int64_t transformed_;
  int64_t sums_;
  int64_t gemm_scratch_;
};

bool Supports(const ConvParams& conv) {
  const int64_t min_channels = std::max<int64_t>(VectorLanes(), 8);
  return conv.groups == 1 && std::min(conv.group_inputs, conv.group_outputs) >= min_channels &&
         std::ranges::all_of(conv.window, [](const WindowAxis& axis) {
           return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
         });
}

double EstimateWinogradCycles(const Tiling& tiling, const Panels& panels, const Grid& grid,
                              int64_t block, DType weight_type) {
  constexpr double kCyclesPerVector = 5;
  const double cached = 0.75 * static_cast<double>(SecondLevelCacheBytes()) / sizeof(float);
  const int64_t tiles = CeilDiv(tiling.count, grid.row_parts);
  const int64_t own_columns = panels.columns() / grid.panel_parts;
  const auto channels = static_cast<double>(panels.depth() + own_columns);
  const double held =
      static_cast<double>(std::min(block, tiles)) * channels * tiling.shape.points();
  const double transforms = static_cast<double>(tiles) * channels / VectorLanes() *
                            kCyclesPerVector * (held > cached ? 1.5 : 1);
  return tiling.shape.points() *
         (EstimateCycles(tiling.count, panels, grid, block, weight_type) + transforms);
}

// A tile of 6x6 has six times the rounding error of one of 4x4, which in float32 is over the bound
// for an exact tactic. So only an error budget chooses it.
std::vector<TileShape> ShapesFor(Approximation approximation) {
  if (approximation == Approximation::kInt16LargeTiles) return {{6, 6}};
  return {{4, 4}, {4, 2}, {2, 2}};
}

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tiling& tiling,
                                                const Grid& grid, int64_t block, int vectors,
                                                const PrepareContext& context) {
  ABSL_ASSIGN_OR_RETURN(const WinogradFilter filter,
                        WinogradFilter::Pack(problem, tiling.shape, context));
  return std::make_unique<WinogradKernel>(problem, tiling, grid, block, vectors, filter);
}

}  // namespace

void AddWinogradVariants(const Problem& problem, int threads, Variants& variants) {
  const ConvParams conv(problem);
  if (!Supports(conv)) return;
  const Panels panels(conv.group_inputs, conv.group_outputs);
  Variants own;
  for (const TileShape shape : ShapesFor(problem.math.approximation)) {
    const Tiling tiling(conv, shape);
    const std::string name = absl::StrCat("winograd(tile=", shape.height, "x", shape.width);
    const double work =
        static_cast<double>(tiling.count) * static_cast<double>(panels.floats()) * shape.points();
    for (const Grid& grid : GridsFor(tiling.count, panels.count(), work, threads)) {
      for (const int64_t block : {12, 30, 60}) {
        const double cycles =
            EstimateWinogradCycles(tiling, panels, grid, block, WeightTypeOf(problem));
        // Its products are small, and seldom gain from a wide tile.
        for (const TileWidth& tile : TileWidthsFor(block, panels.count() / grid.panel_parts)) {
          own.push_back(
              {absl::StrCat(name, ",split=", grid.name, ",tiles=", block, tile.ToString(), ")"),
               cycles * (tile.vectors == 2 ? 1 : 1.01),
               [=, &problem](const PrepareContext& context) {
                 return Prepare(problem, tiling, grid, block, tile.vectors, context);
               }});
        }
        if (block * grid.row_parts >= tiling.count) break;
      }
    }
  }
  constexpr double kMaxSlowdown = 1.35;
  const double least = std::ranges::min(own, {}, &Variant::cycles).cycles;
  std::ranges::copy_if(own, std::back_inserter(variants), [&](const Variant& variant) {
    return variant.cycles <= kMaxSlowdown * least;
  });
}

}  // namespace opserve::gemm
