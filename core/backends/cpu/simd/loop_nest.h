#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_LOOP_NEST_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_LOOP_NEST_H_

#include <cstddef>
#include <vector>

#include "core/tensor/shape.h"

namespace opserve::simd {

// The loops that write a row-major output and read each input with its own strides.
struct LoopNest {
  Shape shape;
  std::vector<Shape> strides;
};

// Merges loops that all inputs run through as one, but leaves at least `min_rank` of them.
LoopNest Collapse(const LoopNest& nest, size_t min_rank);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_LOOP_NEST_H_
