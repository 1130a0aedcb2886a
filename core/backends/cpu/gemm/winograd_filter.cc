#include "core/backends/cpu/gemm/winograd_filter.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/kernel/parallel.h"

namespace opserve::gemm {
namespace {

constexpr int64_t kTaps = 9;
// The transform leaves the four corners as they are, so only these need a copy.
constexpr std::array kMiddleTaps = {1, 3, 4, 5, 7};

void PackPoints(const float* filter, TileShape shape, const Panels& panels, float* packed) {
  constexpr int64_t kMaxPanelWidth = 48;
  ParallelFor(panels.count(), [&](int64_t panel) {
    const Range columns = panels.ColumnsOf({panel, panel + 1});
    const int64_t width = panels.width(panel);
    std::array<float, kTaps * kMaxPanelWidth> taps{};
    for (int64_t channel = 0; channel < panels.depth(); ++channel) {
      for (int64_t i = 0; i < columns.size(); ++i) {
        const float* const kernel =
            filter + ((columns.begin + i) * panels.depth() + channel) * kTaps;
        for (int64_t tap = 0; tap < kTaps; ++tap) taps[tap * width + i] = kernel[tap];
      }
      TransformFilter(shape, taps.data(), width, packed + panels.offset(panel, channel),
                      panels.floats());
    }
  });
}

// The norm leaves out the largest weight, so that an outlier among them shows in the sums.
float InverseNorm(std::span<const float> weights) {
  constexpr double kNegligible = 1e-60;
  double largest = 0;
  double others = 0;
  for (const double weight : weights) {
    others += std::min(weight * weight, largest);
    largest = std::max(largest, weight * weight);
  }
  const double squares = others > kNegligible ? others : largest;
  return squares > kNegligible ? static_cast<float>(1 / std::sqrt(squares)) : 0;
}

void PackRest(const float* filter, const Panels& panels, float* packed) {
  const int64_t per_output = panels.depth() * kTaps;
  for (const int tap : kMiddleTaps) {
    const auto row = [&](int64_t k) {
      return [=, first = filter + k * kTaps + tap](int64_t n) { return first[n * per_output]; };
    };
    panels.Pack(row, packed);
    packed += panels.floats();
  }
  ParallelFor(panels.columns(), [&](int64_t n) {
    packed[n] = InverseNorm({filter + n * per_output, static_cast<size_t>(per_output)});
  });
}

}  // namespace

absl::StatusOr<WinogradFilter> WinogradFilter::Pack(const Tensor& filter, TileShape shape,
                                                    const PrepareContext& context) {
  const Panels panels(filter.type().shape[1], filter.type().shape[0]);
  WinogradFilter packed;
  packed.shape_ = shape;
  packed.matrix_floats_ = panels.floats();
  ABSL_ASSIGN_OR_RETURN(
      packed.points_,
      PackedWeights::Get(filter, absl::StrCat("winograd ", shape.height, "x", shape.width),
                         shape.points() * panels.floats(), context,
                         [&](float* to) { PackPoints(filter.as<float>(), shape, panels, to); }));
  ABSL_ASSIGN_OR_RETURN(
      packed.rest_,
      PackedWeights::Get(filter, "middle taps and scales",
                         std::ssize(kMiddleTaps) * panels.floats() + panels.columns(), context,
                         [&](float* to) { PackRest(filter.as<float>(), panels, to); }));
  return packed;
}

const float* WinogradFilter::Tap(int y, int x) const {
  if (y != 1 && x != 1) {
    return Point(y / 2 * (shape_.height + 1) * (shape_.width + 2) + x / 2 * (shape_.width + 1));
  }
  const auto index = std::ranges::find(kMiddleTaps, 3 * y + x) - kMiddleTaps.begin();
  return rest_.data() + index * matrix_floats_;
}

const float* WinogradFilter::scales() const {
  return rest_.data() + std::ssize(kMiddleTaps) * matrix_floats_;
}

}  // namespace opserve::gemm
