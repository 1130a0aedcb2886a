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
constexpr std::array kAllTaps = {0, 1, 2, 3, 4, 5, 6, 7, 8};

std::span<const int> CopiedTaps(bool rounded) {
  return rounded ? std::span<const int>(kAllTaps) : kMiddleTaps;
}

void PackPoints(const float* filter, TileShape shape, const BlockedGemm& gemm, float* packed) {
  const Panels& panels = gemm.panels();
  constexpr int64_t kMaxPanelWidth = 48;
  ParallelFor(panels.count(), [&](int64_t panel) {
    const Range columns = panels.ColumnsOf({panel, panel + 1});
    const int64_t width = panels.width(panel);
    std::array<float, kTaps * kMaxPanelWidth> taps{};
    const int64_t stride = gemm.rounds() ? panels.depth() * width : panels.floats();
    std::vector<float> unrounded(gemm.rounds() ? shape.points() * stride : 0);
    float* const points = gemm.rounds() ? unrounded.data() : packed + panels.offset(panel, 0);
    for (int64_t channel = 0; channel < panels.depth(); ++channel) {
      for (int64_t i = 0; i < columns.size(); ++i) {
        const float* const kernel =
            filter + ((columns.begin + i) * panels.depth() + channel) * kTaps;
        for (int64_t tap = 0; tap < kTaps; ++tap) taps[tap * width + i] = kernel[tap];
      }
      TransformFilter(shape, taps.data(), width, points + channel * width, stride);
    }
    for (int point = 0; gemm.rounds() && point < shape.points(); ++point) {
      gemm.RoundPanel(panel, points + point * stride, packed + point * gemm.weight_floats());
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

void PackRest(const float* filter, std::span<const int> taps, const Panels& panels, float* packed) {
  const int64_t per_output = panels.depth() * kTaps;
  for (const int tap : taps) {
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

absl::StatusOr<WinogradFilter> WinogradFilter::Pack(const Problem& problem, TileShape shape,
                                                    const PrepareContext& context) {
  const Tensor& filter = problem.inputs[1].constant;
  const int64_t depth = filter.type().shape[1];
  const BlockedGemm gemm(depth, filter.type().shape[0], depth, WeightTypeOf(problem));
  const Panels& panels = gemm.panels();
  const std::span<const int> taps = CopiedTaps(gemm.rounds());
  WinogradFilter packed;
  packed.shape_ = shape;
  packed.rounded_ = gemm.rounds();
  packed.point_floats_ = gemm.weight_floats();
  packed.tap_floats_ = panels.floats();
  ABSL_ASSIGN_OR_RETURN(
      packed.points_,
      PackedWeights::Get(
          filter,
          absl::StrCat(gemm.rounds() ? "int16 " : "", "winograd ", shape.height, "x", shape.width),
          shape.points() * gemm.weight_floats(), context,
          [&](float* to) { PackPoints(filter.as<float>(), shape, gemm, to); }));
  ABSL_ASSIGN_OR_RETURN(
      packed.rest_,
      PackedWeights::Get(filter, absl::StrCat(taps.size(), " taps and scales"),
                         std::ssize(taps) * panels.floats() + panels.columns(), context,
                         [&](float* to) { PackRest(filter.as<float>(), taps, panels, to); }));
  return packed;
}

const float* WinogradFilter::Tap(int y, int x) const {
  const std::span<const int> taps = CopiedTaps(rounded_);
  const auto copy = std::ranges::find(taps, 3 * y + x);
  if (copy != taps.end()) return rest_.data() + (copy - taps.begin()) * tap_floats_;
  return Point(y / 2 * (shape_.height + 1) * (shape_.width + 2) + x / 2 * (shape_.width + 1));
}

const float* WinogradFilter::scales() const {
  return rest_.data() + std::ssize(CopiedTaps(rounded_)) * tap_floats_;
}

}  // namespace opserve::gemm
