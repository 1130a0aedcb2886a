#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_DEPTHWISE_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_DEPTHWISE_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/ops/conv.h"

namespace opserve::gemm {

// A convolution with one channel in each group, a line at a time.
class Depthwise {
 public:
  static bool Supports(const Problem& problem);
  static absl::StatusOr<PackedWeights> Pack(const Problem& problem, const PrepareContext& context);

  explicit Depthwise(const Problem& problem)
      : conv_(problem), stage_(problem, OutputStage::Fused::kBiasAndActivation) {}

  const ConvParams& params() const { return conv_; }

  // `source` says where a line of the sample's input is. `ahead` is fetched meanwhile.
  void ComputeLine(Inputs inputs, const float* weights, int64_t sample, int64_t line,
                   absl::FunctionRef<const float*(int64_t)> source, float* out,
                   std::span<const float> ahead = {}) const;

 private:
  ConvParams conv_;
  OutputStage stage_;
};

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_DEPTHWISE_H_
