#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_PRODUCTS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_PRODUCTS_H_

#include <cstdint>

// The inner loops of small matrix products, in the widest instructions that the
// CPU has. None starts threads.

namespace opserve::simd {

// out[r * out_stride + c] = bias[c] + the product of row r of `left` with row c of `right`. The
// rows of both are `depth` long. `bias` may be null.
void DotProducts(const float* left, int64_t rows, const float* right, int64_t columns,
                 int64_t depth, const float* bias, float* out, int64_t out_stride);

// out[c] = the sum of weights[r] * rows[r * stride + c], over `count` rows.
void SumWeightedRows(const float* weights, const float* rows, int64_t count, int64_t stride,
                     int64_t columns, float* out);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_PRODUCTS_H_
