#ifndef OPSERVE_CORE_COMPILER_PASSES_NON_FINITE_H_
#define OPSERVE_CORE_COMPILER_PASSES_NON_FINITE_H_

#include "core/graph/problem.h"

// Finds weights that are NaN or infinite. Multiplying those by zero gives NaN, so it matters
// whether a kernel skips its padding or multiplies by it.

namespace opserve {

// False for a tensor that is not set.
bool HasNonFinite(const Tensor& constant);

// Whether a convolution has a non-finite constant filter and also reads padding. The reference
// kernel skips the padding, but a fast kernel may multiply by it.
bool PadsNonFiniteFilter(const Problem& problem);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_NON_FINITE_H_
