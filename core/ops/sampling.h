#ifndef OPSERVE_CORE_OPS_SAMPLING_H_
#define OPSERVE_CORE_OPS_SAMPLING_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/graph/problem.h"
#include "core/ops/resize.h"

namespace opserve {

// The weight of a cell at `distance` in cubic convolution with the parameter `a`.
double CubicWeight(double distance, double a);

// Maps output positions to input cells along one of the two image axes of a `resize` problem. It
// never changes once constructed, so any thread may call it.
class AxisSampler {
 public:
  enum class Filter : uint8_t { kNearest, kLinear, kCubic };

  // `dimension` is 0 for the height and 1 for the width.
  AxisSampler(const Problem& problem, size_t dimension);

  bool nearest() const { return filter_ == Filter::kNearest; }

  // Whether the output takes the extrapolation value there.
  bool Outside(int64_t position) const;

  // Whether each position reads at most two cells, so that TapOf describes it fully.
  bool has_two_taps() const;
  ResizeParams::Tap TapOf(int64_t position) const;

  // Calls visit(input index, weight) for each cell that counts. The weights are not normalised.
  template <typename Visitor>
  void ForEachTap(int64_t position, const Visitor& visit) const {
    if (filter_ == Filter::kNearest) {
      visit(TapOf(position).low, 1.0);
      return;
    }
    const double source = SourceOf(position);
    const double radius = (filter_ == Filter::kLinear ? 1 : 2) / sharpness_;
    const auto last = static_cast<int64_t>(std::floor(source + radius));
    for (auto cell = static_cast<int64_t>(std::ceil(source - radius)); cell <= last; ++cell) {
      const int64_t inside = std::clamp<int64_t>(cell, 0, input_ - 1);
      const double distance = std::abs(static_cast<double>(cell) - source) * sharpness_;
      const double weight =
          filter_ == Filter::kLinear ? 1 - distance : CubicWeight(distance, cubic_a_);
      if (weight != 0 && (inside == cell || !excludes_outside_)) visit(inside, weight);
    }
  }

 private:
  enum class Mapping : uint8_t { kUnchanged, kScaled, kSymmetric, kCorners, kCrop };
  enum class Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp };

  // Rounded at the same steps as in ONNX Runtime, since that decides which cell is the nearest.
  float SourceOf(int64_t position) const;

  int64_t input_;
  Filter filter_ = Filter::kNearest;
  Mapping mapping_ = Mapping::kScaled;
  Rounding rounding_ = Rounding::kDown;
  // The terms of SourceOf.
  float scale_ = 1;
  float shift_ = 0;
  float origin_ = 0;
  float span_ = 0;
  float steps_ = 1;
  double sharpness_ = 1;  // Below 1 where antialiasing widens the filter.
  double cubic_a_;
  bool excludes_outside_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_SAMPLING_H_
