#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKED_GEMM_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKED_GEMM_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/gemm/paired_loops.h"
#include "core/backends/cpu/gemm/panels.h"
#include "core/graph/problem.h"

namespace opserve::gemm {

// Each slice of rounded weights has its own scales, so they are packed for one depth of slices.
inline constexpr int64_t kRoundedSliceDepth = 768;

// The type in which a product or a convolution keeps its constant second input.
DType WeightTypeOf(const Problem& problem);

// Whether weights of this type stand for floats, and need rows that are rounded too.
constexpr bool IsRounded(DType weight_type) {
  return weight_type == DType::kInt16 || weight_type == DType::kInt8;
}

// Multiplies rows by packed weights on the calling thread, in slices of the depth that fit the
// cache. Immutable, so threads may share it.
class BlockedGemm {
 public:
  // `runs` are the contiguous parts of each row. Their lengths add up to the depth.
  // Weights of a narrower type are passed as floats that each hold several of them. Rounded ones
  // ignore `slice_depth`. A tile of sums is `vectors` wide: 2, or 4 for two panels at once.
  BlockedGemm(std::span<const Run> runs, int64_t columns, int64_t slice_depth,
              DType weight_type = DType::kFloat32, int vectors = 2);
  BlockedGemm(int64_t depth, int64_t columns, int64_t slice_depth,
              DType weight_type = DType::kFloat32, int vectors = 2)
      : BlockedGemm(std::vector<Run>{{0, depth}}, columns, slice_depth, weight_type, vectors) {}

  const Panels& panels() const { return panels_; }
  bool rounds() const { return IsRounded(weight_type_); }
  int64_t weight_floats() const;
  int64_t scratch_floats(int64_t rows) const;

  // Pairing needs a table about the packed weights, which must outlive this object. Its slices have
  // at most kMaxPairedDepth elements, and its weights are float32.
  int64_t pairing_floats() const;
  void FillPairing(const float* weights, float* table) const;
  void Pair(const float* table);

  // Packs float32 weights in the type of this GEMM. See Panels::Pack.
  void Pack(const auto& row, float* packed) const {
    if (weight_type_ == DType::kFloat32) return panels_.Pack(row, packed);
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
    Range packed;  // Its rows of a packed panel. Rounded weights begin with their scales.
    std::span<const PairedColumns> pairing;  // For each panel, or empty.
    int64_t small_weights = -1;  // The most in any panel that is paired, if there is one.
  };

  std::span<const float> WeightsOf(const float* weights, int64_t panel, const Slice& slice) const;
  int64_t OffsetOf(int64_t panel, const Slice& slice) const;

  Panels panels_;
  DType weight_type_;
  int vectors_;
  int halvings_;  // 1 if a float holds two columns.
  std::vector<Slice> slices_;
  int64_t rounded_stride_ = 0;  // Of the rounded rows.
};

// Estimates the cycles of the slowest task of `grid`, to rank tactics that have not been measured.
double EstimateCycles(int64_t rows, const Panels& panels, const Grid& grid, int64_t block_rows,
                      DType weight_type = DType::kFloat32);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKED_GEMM_H_
