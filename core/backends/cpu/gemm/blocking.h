#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKING_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/backends/cpu/gemm/variant.h"

namespace opserve::gemm {

// How a GEMM is divided among threads, and into blocks that fit their caches.
struct Blocking {
  Grid grid;
  int64_t rows;         // The rows that are multiplied by one panel before the next panel is read.
  int64_t depth;        // The elements of each row that are multiplied in one pass.
  int vectors;          // The width of the tile of sums that stays in registers.
  double cycles;        // The estimated time.
  bool paired = false;  // See paired_loops.h.

  // For a tactic's id: `op`, or "paired_" and `op`.
  std::string FamilyOf(std::string_view op) const;
  // Such as "split=rows,rows=96,depth=256".
  std::string ToString() const;
};

struct TileWidth {
  // The end of a tactic's id, such as ",vectors=4". It is empty for 2.
  std::string ToString() const;

  int vectors;
  double cost;  // Multiplies the estimated time.
};

// Returns the widths of tile that are worth measuring, for a thread that has so many rows and
// panels.
std::vector<TileWidth> TileWidthsFor(int64_t rows, int64_t panels);

// Returns the blockings that are worth measuring. The rows come in `units` groups, which are never
// split between threads. Each thread computes its share of `gemms` GEMMs of this size.
std::vector<Blocking> BlockingsFor(int64_t units, int64_t rows_per_unit, const Panels& panels,
                                   int threads, int64_t gemms = 1,
                                   DType weight_type = DType::kFloat32);

// Adds the paired forms of those blockings, if the GEMM of `problem` is large enough to gain.
void AddPairedBlockings(const Problem& problem, int64_t rows, const Panels& panels,
                        std::vector<Blocking>& blockings);

// Makes `gemm` multiply in pairs if the blocking says so, and appends its table to `weights`. The
// first of those are its packed weights.
absl::Status PairIfChosen(const Problem& problem, const Blocking& blocking,
                          const PrepareContext& context, BlockedGemm& gemm,
                          std::vector<PackedWeights>& weights);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKING_H_
