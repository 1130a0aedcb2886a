#ifndef OPSERVE_CORE_OPS_QUANTIZATION_H_
#define OPSERVE_CORE_OPS_QUANTIZATION_H_

#include <cstdint>

#include "core/graph/op_context.h"

namespace opserve {

// A quantize_affine or dequantize_affine problem. Its inputs are X, Scale in float32 and ZeroPoint,
// and its real values are float32.
struct AffineParams {
  explicit AffineParams(const Problem& problem);

  // Where the scale and the zero point of an element of X are.
  int64_t ScaleIndex(int64_t element) const {
    const int64_t position = element / inner % extent;
    if (block == 0) return position;
    return (element / inner / extent * blocks + position / block) * inner + element % inner;
  }

  int64_t extent = 1;  // Of the axis. 1 if there is one scale.
  int64_t inner;       // The elements after the axis.
  int64_t block;       // 0 unless blocked.
  int64_t blocks = 0;
  float low;  // The quantised dtype's range.
  float high;
};

// The scale and the zero point with which uint8 covers [low, high], which includes 0.
struct UInt8Range {
  UInt8Range(float low, float high);

  float scale;
  uint8_t zero_point;
};

// A quantized_add problem: round(x * x_factor + (y * y_factor + offset)), within [low, high]. Both
// sums are fused with their products, and rounded to float32.
struct QuantizedAddParams {
  explicit QuantizedAddParams(const Problem& problem);

  float x_factor;
  float y_factor;
  float offset;
  float low;
  float high;
};

constexpr bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }
absl::Status ExpectBytes(const OpContext& op, std::string_view slot);

// The attributes `low` and `high`, and their limiting to the range of a dtype.
OpSchema WithByteRange(OpSchema schema);
absl::Status ResolveByteRange(OpContext& op, DType dtype);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_QUANTIZATION_H_
