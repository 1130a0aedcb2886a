#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_DEPTHWISE_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_DEPTHWISE_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/ops/conv.h"

namespace opserve::gemm {

// Computes a convolution with one channel in each group, one output line at a time. Immutable, so
// threads may share it.
class Depthwise {
 public:
  static constexpr int64_t kMaxKernelHeight = 16;

  static bool Supports(const Problem& problem);
  static int64_t TasksFor(const Problem& problem, int threads);
  // weight(channel, index) gives the value of an element of `filter`.
  static absl::StatusOr<PackedWeights> Pack(const Tensor& filter, std::string_view format,
                                            absl::FunctionRef<float(int64_t, int64_t)> weight,
                                            const PrepareContext& context);
  static absl::StatusOr<PackedWeights> Pack(const Problem& problem, const PrepareContext& context);

  explicit Depthwise(const Problem& problem)
      : conv_(problem), stage_(problem, OutputStage::Fused::kBiasAndActivation) {}

  const ConvParams& params() const { return conv_; }

  // source(y) returns the address of the sample's input line y. The memory in `prefetch` is brought
  // into the cache during the computation.
  void ComputeLine(Inputs inputs, const float* weights, int64_t sample, int64_t line,
                   absl::FunctionRef<const float*(int64_t)> source, float* out,
                   std::span<const float> prefetch = {}) const;

 private:
  ConvParams conv_;
  OutputStage stage_;
};

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_DEPTHWISE_H_
