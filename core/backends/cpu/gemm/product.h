#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_PRODUCT_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_PRODUCT_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/gemm/panels.h"

namespace opserve::gemm {

// Multiplies rows by packed weights on the calling thread, in slices of depth that fit the cache.
class Product {
 public:
  // `runs` are the stretches of a row, which make up the depth.
  Product(std::span<const Run> runs, int64_t columns, int64_t slice_depth);
  Product(int64_t depth, int64_t columns, int64_t slice_depth)
      : Product(std::vector<Run>{{0, depth}}, columns, slice_depth) {}

  const Panels& panels() const { return panels_; }

  // `out` and `finish` start at the first column of `range`. `next_weights` are those that the
  // caller will use next.
  void Multiply(const Rows& rows, const float* weights, Range range, float* out, int64_t out_stride,
                const Finish& finish, const float* next_weights) const;

 private:
  struct Slice {
    std::vector<Run> runs;
    Range depth;
  };

  std::span<const float> WeightsOf(const float* weights, int64_t panel, const Slice& slice) const;

  Panels panels_;
  std::vector<Slice> slices_;
};

// Guesses the cycles that the slowest task of `grid` takes, to choose where nothing is measured.
double EstimateCycles(int64_t rows, const Panels& panels, const Grid& grid, int64_t block_rows);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_PRODUCT_H_
