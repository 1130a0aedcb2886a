#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_WINOGRAD_FILTER_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_WINOGRAD_FILTER_H_

#include <vector>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/backends/cpu/gemm/variant.h"

namespace opserve::gemm {

// A 3x3 filter as Winograd's kernel reads it. Each matrix is input channels by output channels, in
// packed panels. Immutable, so threads may share it.
class WinogradFilter {
 public:
  static absl::StatusOr<WinogradFilter> Pack(const Problem& problem, TileShape shape,
                                             const PrepareContext& context);

  std::vector<PackedWeights> parts() const { return {points_, rest_}; }

  // The matrix of a point of the transformed tile.
  const float* Point(int point) const { return points_.data() + point * point_floats_; }

  // The matrix of a tap, exactly as the model has it.
  const float* Tap(int y, int x) const;

  // For each output channel, the factor that brings its sums to about the size of the inputs. It
  // is 0 for a channel without weights.
  const float* scales() const;

 private:
  TileShape shape_{};
  bool rounded_ = false;
  int64_t point_floats_ = 0;
  int64_t tap_floats_ = 0;
  PackedWeights points_;
  PackedWeights rest_;  // The scales, after the taps that no point holds.
};

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_WINOGRAD_FILTER_H_
