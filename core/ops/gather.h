#ifndef OPSERVE_CORE_OPS_GATHER_H_
#define OPSERVE_CORE_OPS_GATHER_H_

#include <cstdint>

#include "core/graph/problem.h"

namespace opserve {

// An op whose output, taken row-major in `shape`, is its plain input at origin + position *
// strides.
struct StridedGather {
  int64_t origin = 0;
  Shape shape;
  Shape strides;
};

// For a slice, transpose2 or shuffle problem.
StridedGather GatherOf(const Problem& problem);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_GATHER_H_
