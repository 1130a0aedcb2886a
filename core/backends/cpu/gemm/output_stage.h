#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_OUTPUT_STAGE_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_OUTPUT_STAGE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/gemm/partition.h"
#include "core/graph/problem.h"

namespace opserve::gemm {

using Inputs = std::span<const void* const>;

// Applies a problem's bias and epilogue to its output, seen as a matrix: that of a matmul, or an
// image's pixels by its channels. The first steps become the microkernel's TileEpilogue, and
// ApplyUnfused applies the rest to each block while it is in the cache. Immutable, so threads may
// share it.
class OutputStage {
 public:
  // Which steps the caller's microkernel can apply itself.
  enum class Fused : uint8_t { kNothing, kBiasAndActivation, kBiasResidualAndActivation };

  static bool Supports(const Problem& problem);

  OutputStage(const Problem& problem, Fused fused);

  TileEpilogue TileEpilogueAt(Inputs inputs, int64_t row, int64_t column) const;

  // `block` points at the first of these rows and columns, in a matrix as wide as the output.
  void ApplyUnfused(Inputs inputs, Range rows, Range columns, float* block) const {
    if (!unfused_.empty()) ApplySteps(inputs, rows, columns, block);
  }

 private:
  // How an operand's elements follow those of the output.
  struct Strides {
    int64_t sample = 0;
    int64_t row = 0;
    int64_t column = 0;
  };
  struct Step {
    Pointwise pointwise;
    Strides strides;
  };

  static std::optional<Strides> StridesOf(const Problem& problem, int operand);
  bool HasOutputShape(const Strides& strides) const;
  void ApplySteps(Inputs inputs, Range rows, Range columns, float* block) const;
  void ApplyBinaryStep(const Step& step, const float* operand, Range rows, Range columns,
                       float* block) const;

  int64_t samples_;
  int64_t rows_;  // Per sample.
  int64_t columns_;
  int bias_ = -1;
  int residual_ = -1;
  Activation activation_;
  std::vector<Step> unfused_;
};

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_OUTPUT_STAGE_H_
