#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_MATMUL_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_MATMUL_H_

#include <cstdint>
#include <optional>

#include "core/backends/cpu/gemm/variant.h"

namespace opserve::gemm {

// A matrix product that is one row-major matrix times one constant one.
struct ConstantMatmul {
  static std::optional<ConstantMatmul> Of(const Problem& problem);

  // Returns the weights of the same problem, in the form that Panels describes.
  absl::StatusOr<PackedWeights> Pack(const Problem& problem, const PrepareContext& context) const;

  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_MATMUL_H_
