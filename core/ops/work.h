#ifndef OPSERVE_CORE_OPS_WORK_H_
#define OPSERVE_CORE_OPS_WORK_H_

#include <algorithm>
#include <cstdint>

#include "core/base/limits.h"
#include "core/ops/window.h"

// A deadline cannot stop a running kernel. So if the sizes of an op's tensors do not bound its
// running time, its shape rule must check the amount of work.

namespace opserve {

// What it costs to visit a cell of a window, in multiply-adds.
inline constexpr int64_t kCellWork = 16;

// The work is the product of the factors and of the dimensions, which may overflow any integer
// type.
inline absl::Status CheckWork(Dims factors, const Dims& dims = {}) {
  factors.insert(factors.end(), dims.begin(), dims.end());
  double work = 1;
  for (const Dim factor : factors) {
    if (factor == 0) return absl::OkStatus();
    work *= static_cast<double>(factor.example());
  }
  ABSL_RETURN_IF_ERROR(CheckOpWork(work));
  GuardRange(Product(factors), 0, std::min<uint64_t>(GetLimits().op_work, INT64_MAX));
  return absl::OkStatus();
}

// `window` must have its `output` sizes filled in.
inline absl::Status CheckPoolingWork(const Dims& input, std::span<const SymbolicAxis> window,
                                     bool adaptive) {
  Dims cells;
  for (const SymbolicAxis& axis : window) {
    cells.push_back(adaptive ? axis.input + axis.output : axis.output * axis.kernel);
  }
  return CheckWork({kCellWork, input[0], input[1]}, cells);
}

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_WORK_H_
