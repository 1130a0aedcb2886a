#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_DENSE_CONV_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_DENSE_CONV_H_

#include <cstdint>
#include <vector>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/backends/cpu/gemm/blocking.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/ops/conv.h"

namespace opserve::gemm {

// Computes a convolution as one GEMM for each group. Each row of the left matrix is a window of the
// image, read in place or from a padded copy of a few lines. Immutable, so threads may share it if
// each has its own scratch memory.
class DenseConv {
 public:
  static bool Supports(const ConvParams& conv);
  // Whether each window is one pixel, and each pixel a window.
  static bool IsPointwise(const ConvParams& conv);
  static absl::StatusOr<PackedWeights> Pack(const Problem& problem, const PrepareContext& context);

  // `max_lines` is the most output lines that one call of ComputeLines may ask for.
  DenseConv(const Problem& problem, bool plain_input, int64_t max_lines, int64_t slice_depth,
            int vectors);

  // Packs the weights, and pairs the products if the blocking says so. Call it before any other
  // use.
  absl::StatusOr<std::vector<PackedWeights>> Prepare(const Problem& problem,
                                                     const Blocking& blocking,
                                                     const PrepareContext& context);

  const ConvParams& params() const { return conv_; }
  const Panels& panels() const { return gemm_.panels(); }
  int64_t scratch_floats() const;  // For ComputeLines.
  int64_t scratch_floats_for(int64_t pixels) const { return gemm_.scratch_floats(pixels); }

  // Computes the columns of `range` for some lines of one sample. `out` is the first pixel.
  void ComputeLines(Inputs inputs, const float* weights, int64_t sample, Range lines, Range range,
                    float* out, float* scratch) const;

  // Only for a pointwise convolution, or for windows in one line. `pixels` are numbered across the
  // whole batch, and `in` points at the first one's window.
  void ComputePixels(Inputs inputs, const float* weights, const float* in, Range pixels,
                     Range range, float* out, float* scratch) const;

 private:
  int64_t band_floats() const;
  void Multiply(Inputs inputs, const float* weights, const Rows& rows, int64_t first_pixel,
                Range range, float* out, float* scratch) const;
  void CopyPadded(const float* image, Range lines, float* band) const;

  ConvParams conv_;
  bool plain_input_;
  bool copies_;
  int64_t pitch_;  // The floats in one line of the image or its padded copy.
  int64_t max_lines_;
  std::vector<int64_t> window_offsets_;
  BlockedGemm gemm_;
  OutputStage stage_;
};

// Whether this looks like a network's first layer, whose input has few channels and arrives in the
// plain layout. Reading that layout directly saves a reorder.
inline bool IsFirstLayer(const ConvParams& conv) {
  return conv.groups == 1 && conv.group_inputs <= 4;
}

// For a supported convolution whose padded image is one line.
void AddLineConvVariants(const Problem& problem, int threads, Variants& variants);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_DENSE_CONV_H_
