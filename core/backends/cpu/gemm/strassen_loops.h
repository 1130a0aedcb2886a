#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_STRASSEN_LOOPS_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_STRASSEN_LOOPS_H_

#include <array>
#include <cstdint>
#include <span>

#include "core/backends/cpu/gemm/microkernels.h"

// The innermost loops of Strassen's algorithm. The four quadrants of the left matrix are the even
// and the odd rows, in each half of the depth. Those of the weights are two panels, likewise.

namespace opserve::gemm {

// The limits of one call, at which its data stays in the first two levels of the cache.
inline constexpr int64_t kMaxStrassenRows = 96;
inline constexpr int64_t kMaxStrassenDepth = 384;

// The size of the scratch memory that the two functions below share.
int64_t StrassenScratchFloats();

// Writes the seven left factors to `scratch`. `depth` is an even number of vectors. Returns a bit
// for each pair of rows that has an outlier, whose rounding error would reach outputs that give it
// a weight of 0.
[[nodiscard]] uint64_t SumLeftFactors(const Rows& rows, int64_t depth, float* scratch);

// out = epilogue(rows x weights), for two panels that are two vectors wide each.
struct StrassenGemm {
  int64_t rows;  // This and the depth are those that SumLeftFactors was given.
  int64_t depth;
  uint64_t outliers;  // Its result.
  std::array<const float*, 2> weights;
  float* out;
  int64_t out_stride;
  bool accumulate;  // Add to what `out` already holds.
  TileEpilogue epilogue;
  std::array<std::span<const float>, 2> prefetch;
};

// Leaves out the pairs of rows that it cannot compute accurately, and returns a bit for each.
[[nodiscard]] uint64_t MultiplyStrassen(const StrassenGemm& gemm, float* scratch);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_STRASSEN_LOOPS_H_
