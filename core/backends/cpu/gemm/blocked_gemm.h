#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKED_GEMM_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKED_GEMM_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/gemm/panels.h"

namespace opserve::gemm {

// Multiplies rows by packed weights on the calling thread, in slices of the depth that fit the
// cache. Immutable, so threads may share it.
class BlockedGemm {
 public:
  // `runs` are the contiguous parts of each row. Their lengths add up to the depth.
  // Weights of a half type are passed as floats that each hold two of them.
  BlockedGemm(std::span<const Run> runs, int64_t columns, int64_t slice_depth,
              DType weight_type = DType::kFloat32);
  BlockedGemm(int64_t depth, int64_t columns, int64_t slice_depth,
              DType weight_type = DType::kFloat32)
      : BlockedGemm(std::vector<Run>{{0, depth}}, columns, slice_depth, weight_type) {}

  const Panels& panels() const { return panels_; }

  // `range` selects panels, and `out` and `epilogue` start at their first column. `next_weights`
  // are those that the caller will use next, and are prefetched.
  void Multiply(const Rows& rows, const float* weights, Range range, float* out, int64_t out_stride,
                const TileEpilogue& epilogue, const float* next_weights) const;

 private:
  struct Slice {
    std::vector<Run> runs;
    Range depth;
  };

  std::span<const float> WeightsOf(const float* weights, int64_t panel, const Slice& slice) const;

  Panels panels_;
  DType weight_type_;
  std::vector<Slice> slices_;
};

// Estimates the cycles of the slowest task of `grid`, to rank tactics that have not been measured.
double EstimateCycles(int64_t rows, const Panels& panels, const Grid& grid, int64_t block_rows);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKED_GEMM_H_
