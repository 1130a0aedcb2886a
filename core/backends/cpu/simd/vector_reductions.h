#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_VECTOR_REDUCTIONS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_VECTOR_REDUCTIONS_H_

#include <cstddef>

// Reductions of floats in the widest instructions that the CPU has.

namespace opserve::simd {

double SumOf(const float* in, size_t count);
// The sum of the absolute values, accurate to only a few digits.
float SumOfMagnitudes(const float* in, size_t count);

// `count` must be at least 1. The result is NaN if any input is.
float MaxOf(const float* in, size_t count);
float MinOf(const float* in, size_t count);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_VECTOR_REDUCTIONS_H_
