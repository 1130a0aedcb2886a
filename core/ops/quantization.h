#ifndef OPSERVE_CORE_OPS_QUANTIZATION_H_
#define OPSERVE_CORE_OPS_QUANTIZATION_H_

#include <array>
#include <cstdint>

#include "core/graph/problem.h"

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

// A matmul_integer problem. Its inputs are X[..., rows, depth], Y[..., depth, columns] and their
// zero points, all of the output's rank.
struct IntegerMatmulParams {
  explicit IntegerMatmulParams(const Problem& problem);

  // Which of an input's matrices the output's matrix `index` is made from.
  int64_t MatrixOf(size_t input, int64_t index) const {
    return StridedOffset(index, batch, strides[input]);
  }

  Shape batch;
  std::array<Shape, 2> strides;  // In matrices.
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_QUANTIZATION_H_
