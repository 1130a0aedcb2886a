#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_QUANTIZED_STAGE_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_QUANTIZED_STAGE_H_

#include <algorithm>

#include "core/backends/cpu/gemm/integer_microkernels.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/simd/byte_loops.h"
#include "core/kernel/kernel.h"
#include "core/ops/quantized_products.h"

namespace opserve::gemm {

// Copies bytes, and makes them unsigned if `flip` is not 0.
inline void CopyFlipped(const uint8_t* in, int64_t count, uint8_t flip, uint8_t* out) {
  if (flip == 0) {
    std::copy_n(in, count, out);
  } else {
    simd::FlipSigns(in, count, out);
  }
}

// What a quantised problem does to its first factor and to its sums. Immutable, so threads may
// share it.
class QuantizedStage {
 public:
  explicit QuantizedStage(const Problem& problem)
      : params_(problem),
        in_flip_(simd::FlipOf(problem.dtype())),
        out_flip_(simd::FlipOf(problem.output().dtype)),
        epilogue_(problem, OutputStage::Fused::kNothing) {}

  uint8_t in_flip() const { return in_flip_; }

  SumStage SumStageOf(const KernelArgs& args) const {
    SumStage stage{.scale_by_column = params_.scale_by_column};
    if (params_.bias >= 0) stage.bias = args.input<int32_t>(params_.bias);
    if (params_.scale < 0) return stage;
    stage.output = SumStage::Output::kFloat32;
    stage.scale = args.input<float>(params_.scale);
    if (params_.out_zero < 0) return stage;
    stage.output = SumStage::Output::kBytes;
    stage.zero = *args.input<uint8_t>(params_.out_zero) ^ out_flip_;
    stage.low = params_.low + out_flip_;
    stage.high = params_.high + out_flip_;
    stage.flip = out_flip_;
    return stage;
  }

  // Only a problem that gives floats has any steps here.
  const OutputStage& epilogue() const { return epilogue_; }

 private:
  QuantizedParams params_;
  uint8_t in_flip_;
  uint8_t out_flip_;
  OutputStage epilogue_;
};

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_QUANTIZED_STAGE_H_
