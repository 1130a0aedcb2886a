// Kernels that interpolate: resize, grid sampling and deformable convolution.

#include "core/ops/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"
#include "core/ops/window_nd.h"

namespace opserve::reference {
namespace {

absl::Status Resize(const Problem& problem, const KernelArgs& args) {
  const AxisSampler down(problem, 0);
  const AxisSampler across(problem, 1);
  const Shape& source = problem.input().shape;
  const Shape& shape = problem.output().shape;
  const double outside = problem.attrs.Float("extrapolation_value");
  const Reader in(problem, args);
  const Writer out(problem, args);
  ParallelFor(ProductBefore(shape, 3), [&](int64_t line) {
    const int64_t y = line % shape[2];
    const int64_t first_row = line / shape[2] * source[2];
    for (int64_t x = 0; x < shape[3]; ++x) {
      const int64_t index = line * shape[3] + x;
      if (down.Outside(y) || across.Outside(x)) {
        out.SetFloat(index, outside);
      } else if (!IsFloat(problem.dtype())) {
        out.SetInt(index,
                   in.Int((first_row + down.TapOf(y).low) * source[3] + across.TapOf(x).low));
      } else {
        double sum = 0;
        double total = 0;
        down.ForEachTap(y, [&](int64_t row, double row_weight) {
          across.ForEachTap(x, [&](int64_t column, double weight) {
            sum += row_weight * weight * in.Float((first_row + row) * source[3] + column);
            total += row_weight * weight;
          });
        });
        out.SetFloat(index, sum / total);
      }
    }
  });
  return absl::OkStatus();
}

// A weighted sum of cells of one channel, built up an axis at a time.
class Stencil {
 public:
  enum class Padding : uint8_t { kZeros, kBorder, kMirrorCentres, kMirrorEdges };

  Stencil(AxisSampler::Filter filter, Padding padding) : filter_(filter), padding_(padding) {}

  void Reset() {
    cells_[0] = {0, 1};
    count_ = 1;
  }

  // Call it once for each axis, at most three times, starting with the outermost.
  void AddAxis(double position, int64_t size) {
    constexpr double kFar = 1e15;
    constexpr double kCubicParameter = -0.75;
    position = position > -kFar ? std::min(position, kFar) : -kFar;
    std::array<Cell, 4> taps{};
    size_t used = 0;
    const auto add = [&](double cell, double weight) {
      const int64_t index = Pad(static_cast<int64_t>(cell), size);
      if (index >= 0 && weight != 0) taps[used++] = {index, weight};
    };
    const double low = std::floor(position);
    if (filter_ == AxisSampler::Filter::kNearest) {
      add(std::nearbyint(position), 1);
    } else if (filter_ == AxisSampler::Filter::kLinear) {
      add(low, low + 1 - position);
      add(low + 1, position - low);
    } else {
      for (const double cell : {low - 1, low, low + 1, low + 2}) {
        add(cell, CubicWeight(std::abs(cell - position), kCubicParameter));
      }
    }
    // Backwards, so that no cell is overwritten before it is read.
    for (size_t i = count_; i-- > 0;) {
      const Cell outer = cells_[i];
      for (size_t j = 0; j < used; ++j) {
        cells_[i * used + j] = {outer.index * size + taps[j].index, outer.weight * taps[j].weight};
      }
    }
    count_ *= used;
  }

  double Apply(const Reader& in, int64_t channel_start) const {
    double sum = 0;
    for (size_t i = 0; i < count_; ++i) {
      sum += cells_[i].weight * in.Float(channel_start + cells_[i].index);
    }
    return sum;
  }

 private:
  struct Cell {
    int64_t index;
    double weight;
  };

  // The cell that stands for `index`, or -1 for a zero.
  int64_t Pad(int64_t index, int64_t size) const {
    if (index >= 0 && index < size) return index;
    if (padding_ == Padding::kZeros) return -1;
    if (padding_ == Padding::kBorder || size == 1) return index < 0 ? 0 : size - 1;
    const bool repeats_edge = padding_ == Padding::kMirrorEdges;
    const int64_t period = 2 * (repeats_edge ? size : size - 1);
    const int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - (repeats_edge ? 1 : 0);
  }

  AxisSampler::Filter filter_;
  Padding padding_;
  std::array<Cell, 64> cells_{};
  size_t count_ = 0;
};

Stencil GridStencil(const Attributes& attrs) {
  AxisSampler::Filter filter = AxisSampler::Filter::kLinear;
  if (attrs.String("mode") == "nearest") filter = AxisSampler::Filter::kNearest;
  if (attrs.String("mode") == "bicubic") filter = AxisSampler::Filter::kCubic;
  const std::string& padding = attrs.String("padding_mode");
  if (padding == "zeros") return {filter, Stencil::Padding::kZeros};
  if (padding == "border") return {filter, Stencil::Padding::kBorder};
  return {filter, attrs.Bool("align_corners") ? Stencil::Padding::kMirrorCentres
                                              : Stencil::Padding::kMirrorEdges};
}

absl::Status GridSample(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.input().shape;
  const int64_t rank = std::ssize(shape) - 2;
  const int64_t cells = ProductAfter(shape, 1);
  const int64_t points = ProductAfter(problem.output().shape, 1);
  const bool aligned = problem.attrs.Bool("align_corners");
  const bool single = problem.input(1).dtype != DType::kFloat64;
  const Reader in(problem, args);
  const Reader grid(problem, args, 1);
  const Writer out(problem, args);
  const auto sample = [&](Stencil& stencil, int64_t point) {
    stencil.Reset();
    for (int64_t axis = 0; axis < rank; ++axis) {
      const auto size = static_cast<double>(shape[2 + axis]);
      double shifted = grid.Float(point * rank + rank - 1 - axis) + 1;
      // Rounded as other runtimes do, since it decides ties between nearest cells.
      if (single) shifted = static_cast<float>(shifted);
      const double position = aligned ? shifted * (size - 1) / 2 : (shifted * size - 1) / 2;
      stencil.AddAxis(single ? static_cast<float>(position) : position, shape[2 + axis]);
    }
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      const int64_t plane = point / points * shape[1] + channel;
      out.SetFloat(plane * points + point % points, stencil.Apply(in, plane * cells));
    }
  };
  ParallelPieces(shape[0] * points, /*parallel=*/true, [&](int64_t begin, int64_t end) {
    Stencil stencil = GridStencil(problem.attrs);
    for (int64_t point = begin; point < end; ++point) sample(stencil, point);
  });
  return absl::OkStatus();
}

absl::Status DeformableUnfold(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.input().shape;
  const WindowNd window =
      WrittenWindowNd(problem.attrs, SpatialDims(shape), problem.attrs.IntList("positions"));
  const WindowAxis& down = window[0];
  const WindowAxis& across = window[1];
  const int64_t groups = problem.attrs.Int("deformable_groups");
  const int64_t members = shape[1] / groups;
  const int64_t taps = down.kernel * across.kernel;
  const int64_t points = down.output * across.output;
  const int mask = problem.Find("Mask");
  const Reader in(problem, args);
  const Reader offsets(problem, args, 1);
  const Writer out(problem, args);
  const auto unshifted = [](const WindowAxis& axis, int64_t position, int64_t tap) {
    return static_cast<double>(position * axis.stride + tap * axis.dilation - axis.pad_before);
  };
  ParallelFor(shape[0] * groups * taps, [&](int64_t map) {
    Stencil stencil(AxisSampler::Filter::kLinear, Stencil::Padding::kZeros);
    const int64_t tap = map % taps;
    for (int64_t point = 0; point < points; ++point) {
      stencil.Reset();
      stencil.AddAxis(unshifted(down, point / across.output, tap / across.kernel) +
                          offsets.Float(2 * map * points + point),
                      down.input);
      stencil.AddAxis(unshifted(across, point % across.output, tap % across.kernel) +
                          offsets.Float((2 * map + 1) * points + point),
                      across.input);
      const double factor = mask < 0 ? 1 : Reader(problem, args, mask).Float(map * points + point);
      for (int64_t member = 0; member < members; ++member) {
        const int64_t plane = map / taps * members + member;
        out.SetFloat((plane * taps + tap) * points + point,
                     factor * stencil.Apply(in, plane * down.input * across.input));
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace

void RegisterSamplingKernels(KernelRegistry& registry) {
  Register(registry, "resize", kAllDTypes, Resize);
  Register(registry, "grid_sampler", kFloatDTypes, GridSample);
  Register(registry, "deformable_unfold", kFloatDTypes, DeformableUnfold);
}

}  // namespace opserve::reference
