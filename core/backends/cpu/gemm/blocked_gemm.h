#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKED_GEMM_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKED_GEMM_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/gemm/panels.h"
#include "core/graph/problem.h"

namespace opserve::gemm {

// Each slice of rounded weights has its own scales, so they are packed for one depth of slices.
inline constexpr int64_t kInt16SliceDepth = 768;

// The type in which a product or a convolution keeps its constant second input.
inline DType WeightTypeOf(const Problem& problem) {
  return problem.math.int16 ? DType::kInt16 : problem.input(1).dtype;
}

// Multiplies rows by packed weights on the calling thread, in slices of the depth that fit the
// cache. Immutable, so threads may share it.
class BlockedGemm {
 public:
  // `runs` are the contiguous parts of each row. Their lengths add up to the depth.
  // Weights of a 16-bit type are passed as floats that each hold two of them. With int16 weights,
  // the rows are rounded too, and `slice_depth` is ignored.
  BlockedGemm(std::span<const Run> runs, int64_t columns, int64_t slice_depth,
              DType weight_type = DType::kFloat32);
  BlockedGemm(int64_t depth, int64_t columns, int64_t slice_depth,
              DType weight_type = DType::kFloat32)
      : BlockedGemm(std::vector<Run>{{0, depth}}, columns, slice_depth, weight_type) {}

  const Panels& panels() const { return panels_; }
  bool rounds() const { return weight_type_ == DType::kInt16; }
  int64_t weight_floats() const;
  int64_t scratch_floats(int64_t rows) const { return rounds() ? rows * (pair_stride_ + 1) : 0; }

  // Packs float32 weights, or rounds them. See Panels::Pack.
  void Pack(const auto& row, float* packed) const {
    if (!rounds()) return panels_.Pack(row, packed);
    ParallelFor(panels_.count(), [&](int64_t panel) {
      std::vector<float> floats(panels_.depth() * panels_.width(panel));
      panels_.PackPanel(row, panel, floats.data());
      RoundPanel(panel, floats.data(), packed);
    });
  }

  // Rounds one packed panel of floats, and puts it in its place among all the `packed` weights.
  void RoundPanel(int64_t panel, const float* floats, float* packed) const;

  // `range` selects panels, and `out` and `epilogue` start at their first column. `next_weights`
  // are those that the caller will use next, and are prefetched.
  void Multiply(const Rows& rows, const float* weights, Range range, float* out, int64_t out_stride,
                const TileEpilogue& epilogue, const float* next_weights,
                float* scratch = nullptr) const;

 private:
  struct Slice {
    std::vector<Run> runs;
    Range depth;
    Range packed;  // Its rows of a packed panel. For int16, one of scales and then those of pairs.
  };

  std::span<const float> WeightsOf(const float* weights, int64_t panel, const Slice& slice) const;
  int64_t OffsetOf(int64_t panel, const Slice& slice) const;

  Panels panels_;
  DType weight_type_;
  int halvings_;  // 1 if a float holds two columns.
  std::vector<Slice> slices_;
  int64_t pair_stride_ = 0;  // Of the rounded rows.
};

// Estimates the cycles of the slowest task of `grid`, to rank tactics that have not been measured.
double EstimateCycles(int64_t rows, const Panels& panels, const Grid& grid, int64_t block_rows,
                      bool int16 = false);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKED_GEMM_H_
