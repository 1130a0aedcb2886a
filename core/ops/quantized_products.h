#ifndef OPSERVE_CORE_OPS_QUANTIZED_PRODUCTS_H_
#define OPSERVE_CORE_OPS_QUANTIZED_PRODUCTS_H_

#include <cstdint>

#include "core/graph/op_context.h"

// Products whose factors stay in 8 bits or fewer.

namespace opserve {

// A quantized_matmul or quantized_conv2d problem. Its first inputs are the two factors and their
// zero points. Each sum becomes an element of the output in these steps:
//   int32:   sum + SumBias
//   float32: that * Scale
//   bytes:   round(that) + OutZeroPoint, within [low, high]
struct QuantizedParams {
  explicit QuantizedParams(const Problem& problem);

  // Positions among the inputs, or -1.
  int bias;
  int scale;
  int out_zero;
  bool scale_by_column;
  int low;
  int high;
};

// Adds the slots and attributes that follow the factors.
OpSchema WithQuantizedSums(OpSchema schema);

// Checks those for the factors in slots `x` and `y`, and returns the output's dtype.
absl::StatusOr<DType> ResolveQuantizedSums(OpContext& op, std::string_view x, std::string_view y,
                                           Dim columns);

// A blockwise_matmul problem. Its inputs are X, Y, Scale and ZeroPoint.
struct BlockwiseParams {
  explicit BlockwiseParams(const Problem& problem);

  // The stored integer of one weight.
  int At(const void* y, int64_t k, int64_t column) const {
    const int64_t index = k * row_stride + column * column_stride;
    const auto* const bytes = static_cast<const uint8_t*>(y);
    const int value = (packed ? bytes[index / 2] >> (index % 2 * 4) : bytes[index]) & mask();
    return is_signed && value > mask() / 2 ? value - mask() - 1 : value;
  }
  int mask() const { return (1 << bits) - 1; }

  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t block;
  int bits;
  bool packed;
  bool is_signed;
  bool one_zero;       // All blocks share their zero point.
  int64_t row_stride;  // In weights.
  int64_t column_stride;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_QUANTIZED_PRODUCTS_H_
