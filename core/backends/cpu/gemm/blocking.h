#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKING_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "core/backends/cpu/gemm/panels.h"
#include "core/backends/cpu/gemm/partition.h"

namespace opserve::gemm {

// How a product is cut up for the threads and for their caches.
struct Blocking {
  Grid grid;
  int64_t rows;   // How many meet each panel before the next panel is read.
  int64_t depth;  // How much of each row does.
  double cycles;  // A guess.

  // Such as "split=rows,rows=96,depth=256".
  std::string ToString() const;
};

// Those that are worth measuring. The rows come in `units` that no thread shares, and
// each thread does its part of that many `products`.
std::vector<Blocking> BlockingsFor(int64_t units, int64_t rows_per_unit, const Panels& panels,
                                   int threads, int64_t products = 1);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKING_H_
