#include "core/compiler/passes/non_finite.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace opserve {
namespace {

// Adding 1 to an exponent of all ones carries into the sign bit. Every plan scans its filters, so
// this takes eight floats at a time.
bool HasNonFiniteFloat32(const std::byte* data, int64_t blocks) {
  using Words = uint32_t __attribute__((vector_size(16)));
  constexpr uint32_t kExponent = 0x7F800000;
  constexpr uint32_t kOne = 0x00800000;
  Words carries = {};
  for (int64_t i = 0; i < blocks; ++i) {
    Words words[2];
    std::memcpy(words, data + i * sizeof(words), sizeof(words));
    carries |= ((words[0] & kExponent) + kOne) | ((words[1] & kExponent) + kOne);
  }
  return (carries[0] | carries[1] | carries[2] | carries[3]) >> 31 != 0;
}

}  // namespace

bool HasNonFinite(const Tensor& constant) {
  if (!constant || !IsFloat(constant.type().dtype)) return false;
  constexpr int64_t kBlock = 8;
  const int64_t count = constant.type().elements();
  const int64_t blocks = constant.type().dtype == DType::kFloat32 ? count / kBlock : 0;
  for (int64_t i = blocks * kBlock; i < count; ++i) {
    if (!std::isfinite(constant.FloatAt(i))) return true;
  }
  return HasNonFiniteFloat32(constant.data(), blocks);
}

bool PadsNonFiniteFilter(const Problem& problem) {
  const std::string& op = problem.schema->name();
  const bool pads =
      op == "conv2d_transpose" || ((op == "conv2d" || op == "conv_block") &&
                                   std::ranges::max(problem.attrs.IntList("paddings")) > 0);
  return pads && std::ranges::any_of(problem.inputs, [](const Operand& input) {
           return (input.slot == "Filter" || input.slot == "Weights") &&
                  HasNonFinite(input.constant);
         });
}

}  // namespace opserve
