#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_PAIRED_LOOPS_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_PAIRED_LOOPS_H_

#include <cstdint>
#include <span>

#include "core/backends/cpu/gemm/microkernels.h"

// Winograd's inner product takes two terms of a sum with one multiplication and two more additions:
//
//   a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
//
// The last two products are summed once for each row and once for each column. Some CPUs have
// adders beside their multipliers, and keep both busy if two terms of every three are paired so and
// the third is multiplied as usual.
//
// Adding a row's element to a weight keeps the digits of both only if they are of like size, so
// each row and each column is scaled by a power of two to one size, which is a root mean square.
// The rounding error then follows the lengths of the two, and not the terms of their sum. That is
// harmless only if large elements of the row meet large weights. So a row is paired only if it has
// more large elements than any column has small weights, and is otherwise multiplied as usual.

namespace opserve::gemm {

inline constexpr int64_t kMaxPairedDepth = 768;
inline constexpr int64_t kMaxPanelColumns = 48;

// What pairing needs to know of one slice of a panel.
struct PairedColumns {
  float scales[kMaxPanelColumns];
  float inverses[kMaxPanelColumns];
  float products[kMaxPanelColumns];  // The sums of b0 * b1.
  int64_t small_weights;             // The most in any column. All count if it cannot be scaled.
  float size;                        // That to which the rows are scaled.
  bool in_place;                     // The weights are near enough to that size as they are.
};
PairedColumns MeasureColumns(const float* weights, int64_t depth, int64_t width);
// Completes the measured panels of a slice, with the size that most of their columns have.
void ShareSize(std::span<PairedColumns> panels);

struct PairedRow {
  int64_t index;  // Among the rows of the GEMM.
  float inverse;
  float products;  // The sum of a0 * a1.
};

// The rows of one slice. The paired ones come first in both lists.
struct PairedRows {
  int64_t paired;
  int64_t depth;
  float* scaled;
  int64_t* offsets;  // A paired row's in `scaled`, and another's in the GEMM's own rows.
  PairedRow* rows;
  float* weights;  // Room for one scaled panel.
};

int64_t PairedScratchFloats(int64_t rows);

// Scales those rows that have at least `min_large` large elements. The result points into
// `scratch`.
PairedRows PairRows(const Rows& rows, std::span<const Run> runs, float size, int64_t min_large,
                    float* scratch);

// As MultiplyPanel, for one panel of float32 weights.
void MultiplyPairedPanel(const PanelGemm& gemm, const PairedRows& rows,
                         const PairedColumns& columns);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_PAIRED_LOOPS_H_
