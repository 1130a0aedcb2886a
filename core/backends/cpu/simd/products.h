#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_PRODUCTS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_PRODUCTS_H_

#include <cstdint>

// The inner loops of small and of quantised matrix products, in the widest instructions that the
// CPU has. None starts threads.

namespace opserve::simd {

// out[r * out_stride + c] = bias[c] + the product of row r of `left` with row c of `right`. The
// rows of both are `depth` long. `bias` may be null.
void DotProducts(const float* left, int64_t rows, const float* right, int64_t columns,
                 int64_t depth, const float* bias, float* out, int64_t out_stride);

// out[c] = the sum of weights[r] * rows[r * stride + c], over `count` rows.
void SumWeightedRows(const float* weights, const float* rows, int64_t count, int64_t stride,
                     int64_t columns, float* out);

// How many columns a panel has.
int64_t PanelWidth();

// Multiplies rows of 2 * `pairs` values by a panel laid out as [pairs, PanelWidth(), 2], and stores
// the first `columns` sums of each row. Widening to 16 bits avoids the saturation of the 8-bit
// instructions, so the sums are exact.
void MultiplyPanel(const int16_t* left, int64_t rows, const int16_t* panel, int64_t columns,
                   int64_t pairs, int32_t* out, int64_t out_stride);

// The low bytes of clamp(round(in / scale) + zero, low, high). NaN gives `low`.
void QuantizeToBytes(const float* in, int64_t count, float scale, float zero, float low, float high,
                     uint8_t* out);

// Widens [*low, *high] to hold the values that are not NaN.
void ExtendRange(const float* in, int64_t count, float* low, float* high);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_PRODUCTS_H_
