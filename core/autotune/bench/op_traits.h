#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_OP_TRAITS_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_OP_TRAITS_H_

#include "core/graph/problem.h"

namespace opserve::bench {

// What the driver needs to know about a problem, derived from the properties on its op's schema.

// Whether each element of the outputs is a copy of an element of the inputs, or a constant.
bool OnlyMovesData(const Problem& problem);

// Whether the results involve no rounding, or one that every kernel must do the same way.
bool IsExact(const Problem& problem);

// How many products are summed into one element of the output. 0 for an op that sums none.
double ProductsPerOutput(const Problem& problem);

// The operations of the direct method, even if a tactic needs fewer. 0 for a memory-bound op.
double CountFlops(const Problem& problem);

// The bytes read and written, counting each once.
double CountBytes(const Problem& problem);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_OP_TRAITS_H_
