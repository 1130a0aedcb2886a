#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_ROW_LOOPS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_ROW_LOOPS_H_

#include <cstdint>

// Functions of one row of floats, in the widest instructions that the CPU has. `out` may be `in`.

namespace opserve::simd {

void SoftmaxRow(const float* in, float* out, int64_t count);

// `scale` and `bias` may be null.
void NormalizeRow(const float* in, const float* scale, const float* bias, double epsilon,
                  float* out, int64_t count);

// `scale` may be null.
void RmsNormalizeRow(const float* in, const float* scale, double epsilon, float* out,
                     int64_t count);

// The row of a rotary embedding, which has two halves.
void RotateRow(const float* in, const float* cos, const float* sin, float* out, int64_t half);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_ROW_LOOPS_H_
