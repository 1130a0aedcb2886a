#ifndef OPSERVE_CORE_COMPILER_PASSES_HALF_CONSTANTS_H_
#define OPSERVE_CORE_COMPILER_PASSES_HALF_CONSTANTS_H_

#include <limits>

#include "core/compiler/passes/constant_folder.h"

namespace opserve {

inline constexpr float kNoLimit = std::numeric_limits<float>::infinity();

// Returns a float32 constant in float16 or bfloat16, with its magnitudes clamped to `limit`.
absl::StatusOr<Tensor> RoundToHalf(const Tensor& wide, DType half, float limit,
                                   const ConstantFolder& fold);

// Returns a float16 or bfloat16 constant in float32.
absl::StatusOr<Tensor> WidenFromHalf(const Tensor& narrow, const ConstantFolder& fold);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_HALF_CONSTANTS_H_
