#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTE_LOOPS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTE_LOOPS_H_

#include <cstdint>

#include "core/ops/quantization.h"

// Loops over quantised tensors, in the widest instructions that the CPU has. They compute on
// unsigned bytes. An int8 becomes one, 128 larger, if its sign bit is flipped.

namespace opserve::simd {

constexpr uint8_t FlipOf(DType dtype) { return dtype == DType::kInt8 ? 0x80 : 0; }

void FlipSigns(const uint8_t* in, int64_t count, uint8_t* out);

// Copies a line of three planes, which lie `plane` apart, to one with its channels last, and flips
// it.
void InterleaveColors(const uint8_t* in, int64_t plane, int64_t pixels, uint8_t flip, uint8_t* out);

// round(in / scale) + zero, which saturates. NaN gives the least value. `zero` is as stored.
void QuantizeToBytes(const float* in, int64_t count, float scale, uint8_t zero, uint8_t flip,
                     uint8_t* out);
void DequantizeBytes(const uint8_t* in, int64_t count, float scale, uint8_t zero, uint8_t flip,
                     float* out);

// Widens [*low, *high] to hold the values that are not NaN.
void ExtendRange(const float* in, int64_t count, float* low, float* high);

void AddBytes(const QuantizedAddParams& params, const uint8_t* x, const uint8_t* y, int64_t count,
              uint8_t flip, uint8_t* out);

// out[i] is the largest in[row * length + i] of `rows` rows, which are at least one.
void LargestBytes(const uint8_t* in, int64_t rows, int64_t length, uint8_t flip, uint8_t* out);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_BYTE_LOOPS_H_
