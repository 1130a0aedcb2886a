#ifndef OPSERVE_CORE_TENSOR_FLOAT_LIMITS_H_
#define OPSERVE_CORE_TENSOR_FLOAT_LIMITS_H_

#include <limits>

#include "core/tensor/dtype.h"

namespace opserve {

// `dtype` must be a floating-point type.
constexpr double LargestFinite(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1.ffcp15;
  if (dtype == DType::kBFloat16) return 0x1.fep127;
  if (dtype == DType::kFloat32) return std::numeric_limits<float>::max();
  return std::numeric_limits<double>::max();
}

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_FLOAT_LIMITS_H_
