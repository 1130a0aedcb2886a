#ifndef OPSERVE_CORE_COMPILER_PASSES_NON_FINITE_H_
#define OPSERVE_CORE_COMPILER_PASSES_NON_FINITE_H_

#include "core/graph/problem.h"

// Weights that are NaN or infinite, for which a product with zero is not nothing.

namespace opserve {

// False for a tensor that is not set.
bool HasNonFinite(const Tensor& constant);

// Whether a convolution has such a constant filter, and taps that meet no pixel. The reference
// kernel skips those taps, where a fast one may multiply them by zero.
bool PadsNonFiniteFilter(const Problem& problem);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_NON_FINITE_H_
