#include "core/compiler/passes/half_constants.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace opserve {
namespace {

// Without the F16C instructions each conversion is a library call, and converting the weights of a
// large model would take seconds.
__attribute__((target_clones("arch=x86-64-v3", "default"))) void ToFloat16(const float* from,
                                                                           int64_t count,
                                                                           float limit, void* to) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<_Float16*>(to)[i] = static_cast<_Float16>(std::clamp(from[i], -limit, limit));
  }
}

void ToBFloat16(const float* from, int64_t count, float limit, void* to) {
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(std::clamp(from[i], -limit, limit));
    const uint32_t to_even = bits + 0x7FFF + ((bits >> 16) & 1);
    static_cast<uint16_t*>(to)[i] = std::isnan(from[i]) ? 0x7FC0 : to_even >> 16;
  }
}

__attribute__((target_clones("arch=x86-64-v3", "default"))) void FromFloat16(const void* from,
                                                                             int64_t count,
                                                                             float* to) {
  std::copy_n(static_cast<const _Float16*>(from), count, to);
}

void FromBFloat16(const void* from, int64_t count, float* to) {
  for (int64_t i = 0; i < count; ++i) {
    to[i] = std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(from)[i]} << 16);
  }
}

}  // namespace

absl::StatusOr<Tensor> WidenFromHalf(const Tensor& narrow, const ConstantFolder& fold) {
  TensorType type = narrow.type();
  const auto widen =
      std::exchange(type.dtype, DType::kFloat32) == DType::kFloat16 ? FromFloat16 : FromBFloat16;
  return fold("widen", narrow, type,
              [&](const Tensor& wide) { widen(narrow.data(), type.elements(), wide.as<float>()); });
}

absl::StatusOr<Tensor> RoundToHalf(const Tensor& wide, DType half, float limit,
                                   const ConstantFolder& fold) {
  const auto fill = [&](const Tensor& narrow) {
    (half == DType::kFloat16 ? ToFloat16 : ToBFloat16)(wide.as<float>(), wide.type().elements(),
                                                       limit, narrow.data());
  };
  TensorType type = wide.type();
  type.dtype = half;
  return fold(absl::StrCat("round ", Name(half), " ", limit), wide, type, fill);
}

}  // namespace opserve
