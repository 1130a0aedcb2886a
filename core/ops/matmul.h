#ifndef OPSERVE_CORE_OPS_MATMUL_H_
#define OPSERVE_CORE_OPS_MATMUL_H_

#include <cstdint>

#include "core/graph/problem.h"

namespace opserve {

// A matmul_v2 problem: X[..., M, K] times Y[..., K, N], both of the output's rank.
struct MatmulParams {
  // A factor with any transposition moved into its strides.
  struct Factor {
    Shape shape;
    Shape strides;
  };

  explicit MatmulParams(const Problem& problem);

  Factor x;
  Factor y;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_MATMUL_H_
