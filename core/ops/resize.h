#ifndef OPSERVE_CORE_OPS_RESIZE_H_
#define OPSERVE_CORE_OPS_RESIZE_H_

#include <array>
#include <cstdint>

#include "core/graph/problem.h"

namespace opserve {

// A size times a positive scale, computed in single precision and rounded down.
Dim ScaledSize(Dim size, double scale);

// Maps output positions to input pixels for a nearest_interp_v2 or bilinear_interp_v2 problem. It
// never changes once constructed, so any thread may call it.
class ResizeParams {
 public:
  // An output is (1 - weight) * input[low] + weight * input[high].
  struct Tap {
    int64_t low;
    int64_t high;
    float weight;
  };

  explicit ResizeParams(const Problem& problem);

  bool nearest() const { return nearest_; }

  // `dimension` is 0 for the height and 1 for the width.
  Tap TapOf(size_t dimension, int64_t position) const;

 private:
  bool nearest_;
  bool align_corners_;
  bool half_pixel_;
  std::array<int64_t, 2> input_{};
  // Single precision, as in Paddle: it decides which pixel is the nearest.
  std::array<float, 2> step_{};
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_RESIZE_H_
