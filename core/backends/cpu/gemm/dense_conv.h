#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_DENSE_CONV_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_DENSE_CONV_H_

#include <cstdint>
#include <vector>

#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/product.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/ops/conv.h"

namespace opserve::gemm {

// A convolution as one product for each group, whose rows are windows of the image, read in place
// or from a padded copy of a few lines.
class DenseConv {
 public:
  static bool Supports(const ConvParams& conv);
  // Whether each window is one pixel, and each pixel a window.
  static bool IsPointwise(const ConvParams& conv);
  static absl::StatusOr<PackedWeights> Pack(const Problem& problem, const PrepareContext& context);

  // It will be asked for at most `most_lines` lines at once.
  DenseConv(const Problem& problem, bool plain_input, int64_t most_lines, int64_t slice_depth);

  const ConvParams& params() const { return conv_; }
  const Panels& panels() const { return product_.panels(); }
  int64_t scratch_floats() const;

  // Computes the columns of `range` for some lines of one sample. `out` is the first pixel.
  void ComputeLines(Inputs inputs, const float* weights, int64_t sample, Range lines, Range range,
                    float* out, float* scratch) const;

  // For a pointwise one. The pixels are numbered through the batch, and `in` is the first.
  void ComputePixels(Inputs inputs, const float* weights, const float* in, Range pixels,
                     Range range, float* out) const;

 private:
  void Multiply(Inputs inputs, const float* weights, const Rows& rows, int64_t first_pixel,
                Range range, float* out) const;
  void CopyPadded(const float* image, Range lines, float* band) const;

  ConvParams conv_;
  bool plain_input_;
  bool copies_;
  int64_t pitch_;  // The floats in a line of what the product reads.
  int64_t most_lines_;
  std::vector<int64_t> window_offsets_;
  Product product_;
  OutputStage stage_;
};

// A network's first layer reads the picture as it comes.
inline bool ReadsPicture(const ConvParams& conv) {
  return conv.groups == 1 && conv.group_inputs <= 4;
}

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_DENSE_CONV_H_
