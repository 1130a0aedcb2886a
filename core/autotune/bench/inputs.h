#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_INPUTS_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_INPUTS_H_

#include "core/graph/problem.h"

namespace opserve::bench {

// The values with which the driver fills one input. They are valid for the op, and use more digits
// than the tuner's, so that rounding errors show. They depend only on the problem's text.
ValueRange InputRange(const Problem& problem, int input);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_INPUTS_H_
