#ifndef OPSERVE_CORE_GRAPH_MATH_MODE_H_
#define OPSERVE_CORE_GRAPH_MATH_MODE_H_

#include <cstdint>

namespace opserve {

// How coarsely a request lets a device compute on float32 tensors.
enum class Precision : uint8_t { kFloat32, kTf32, kFloat16, kBFloat16 };

// The numerical freedom that a kernel has. Half precision is expressed by a problem's dtypes
// instead.
struct MathMode {
  bool tf32 = false;           // The factors of float32 products may be rounded to TF32.
  bool deterministic = false;  // Every run must give the same bytes.
  // The factors of float32 products are rounded to 16-bit integers, with a scale for each row and
  // each column.
  bool int16 = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_MATH_MODE_H_
