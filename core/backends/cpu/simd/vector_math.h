#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_VECTOR_MATH_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_VECTOR_MATH_H_

#include <cstddef>

#include "core/graph/pointwise.h"

// Loops over floats in the widest instructions that the CPU has. `out` may be one of the inputs.

namespace opserve::simd {

// ApplyUnary and ApplyBinary are for these steps alone.
bool IsVectorized(const Pointwise& step);

void ApplyUnary(const Pointwise& step, const float* in, float* out, size_t count);

void ApplyBinary(Pointwise::Kind kind, const float* left, const float* right, float* out,
                 size_t count);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_VECTOR_MATH_H_
