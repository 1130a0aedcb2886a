#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKING_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "core/backends/cpu/gemm/panels.h"
#include "core/backends/cpu/gemm/partition.h"

namespace opserve::gemm {

// How a GEMM is divided among threads, and into blocks that fit their caches.
struct Blocking {
  Grid grid;
  int64_t rows;   // The rows that are multiplied by one panel before the next panel is read.
  int64_t depth;  // The elements of each row that are multiplied in one pass.
  double cycles;  // The estimated time.

  // Such as "split=rows,rows=96,depth=256".
  std::string ToString() const;
};

// Returns the blockings that are worth measuring. The rows come in `units` groups, which are never
// split between threads. Each thread computes its share of `gemms` GEMMs of this size.
std::vector<Blocking> BlockingsFor(int64_t units, int64_t rows_per_unit, const Panels& panels,
                                   int threads, int64_t gemms = 1, bool int16 = false);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKING_H_
