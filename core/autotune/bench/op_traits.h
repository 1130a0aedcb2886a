#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_OP_TRAITS_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_OP_TRAITS_H_

#include <cstdint>

#include "core/graph/problem.h"

namespace opserve::bench {

// What the one driver needs to know about particular ops.

// Whether each element of the outputs is a copy of an element of the inputs, or a constant.
bool OnlyMovesData(const Problem& problem);

// Whether the results involve no rounding, or one that every kernel must do alike.
bool IsExact(const Problem& problem);

// How many products are summed into one element of the output. 0 for an op that sums none.
double ProductsPerOutput(const Problem& problem);

// Those of the direct method, whatever a tactic saves. 0 for an op that memory bounds.
double CountFlops(const Problem& problem);

// Read and written, each once.
double CountBytes(const Problem& problem);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_OP_TRAITS_H_
