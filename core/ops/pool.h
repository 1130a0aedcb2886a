#ifndef OPSERVE_CORE_OPS_POOL_H_
#define OPSERVE_CORE_OPS_POOL_H_

#include <cstdint>

#include "core/graph/problem.h"
#include "core/ops/window.h"

namespace opserve {

// A pool2d problem, as its kernels read it.
struct PoolParams {
  // The cells [begin, end) of one dimension that an output reads, and what an average divides by.
  struct Range {
    int64_t begin;
    int64_t end;
    int64_t divisor;
  };

  explicit PoolParams(const Problem& problem);

  Range RangeOf(size_t dimension, int64_t position) const;

  bool max;
  bool adaptive;  // Global pooling too.
  bool exclusive;
  Window window;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_POOL_H_
