#include "core/compiler/passes/precision_rules.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

struct Limits {
  float smallest;  // The smallest normal number.
  float largest;
  int digits;
};

Limits LimitsOf(DType half) {
  return half == DType::kFloat16 ? Limits{0x1p-14F, 65504, 11} : Limits{0x1p-126F, 0x1.FEp127F, 8};
}

bool TooLarge(double value, DType half) {
  return std::isfinite(value) && std::abs(value) > LimitsOf(half).largest;
}

bool TooSmall(double value, DType half) {
  return value != 0 && std::abs(value) < LimitsOf(half).smallest;
}

bool LosesDigits(float value, DType half) {
  int exponent = 0;
  const float digits = std::ldexp(std::frexp(value, &exponent), LimitsOf(half).digits);
  return digits != std::trunc(digits);
}

std::span<const float> FloatsOf(const Tensor& constant) {
  if (!constant || constant.type().dtype != DType::kFloat32) return {};
  return {constant.as<const float>(), static_cast<size_t>(constant.type().elements())};
}

// Whether rounding would turn the whole constant into zeros, as it would the epsilon under a square
// root.
bool Underflows(const Tensor& constant, DType half) {
  const std::span<const float> values = FloatsOf(constant);
  return std::ranges::all_of(values, [&](float x) { return x == 0 || TooSmall(x, half); }) &&
         std::ranges::any_of(values, [](float x) { return x != 0; });
}

bool StepToleratesHalf(const Pointwise& step, const TypedNode& node, DType half) {
  switch (step.kind) {
    case Kind::kClip:
    case Kind::kLinear:
      return !TooSmall(step.alpha, half) && !TooSmall(step.beta, half);
    case Kind::kMul:  // A square overflows float16 from 256 on.
      return !node.problem.pointwise || node.inputs[step.operand] != node.inputs[0];
    case Kind::kDiv:
      return !step.reversed && node.problem.inputs[step.operand].constant;
    case Kind::kAbs:
    case Kind::kAdd:
    case Kind::kElu:
    case Kind::kErf:
    case Kind::kGelu:
    case Kind::kGeluTanh:
    case Kind::kHardSigmoid:
    case Kind::kHardSwish:
    case Kind::kLeakyRelu:
    case Kind::kMax:
    case Kind::kMin:
    case Kind::kMish:
    case Kind::kPrelu:
    case Kind::kRelu:
    case Kind::kSigmoid:
    case Kind::kSoftplus:
    case Kind::kSoftsign:
    case Kind::kSub:
    case Kind::kSwish:
    case Kind::kTanh:
      return true;
    default:
      return false;
  }
}

bool IsBounded(Kind kind) {
  return kind == Kind::kCos || kind == Kind::kErf || kind == Kind::kHardSigmoid ||
         kind == Kind::kSigmoid || kind == Kind::kSin || kind == Kind::kTanh;
}

bool IsWideInteger(DType dtype) {
  return dtype == DType::kInt16 || dtype == DType::kInt32 || dtype == DType::kInt64 ||
         IsWideUnsigned(dtype);
}

}  // namespace

bool ToleratesHalf(const TypedNode& node, DType half) {
  const SymbolicProblem& problem = node.problem;
  const bool op_is_safe = problem.schema->has(kHalfSafe) || problem.schema->has(kMatrixProduct);
  if (!node.view && !problem.pointwise && !op_is_safe) return false;
  // An attribute may overflow too, as when an op pads with the lowest float32.
  const auto too_large = [&](const auto& attr) {
    const double* const number = std::get_if<double>(&attr.second);
    return number != nullptr && TooLarge(*number, half);
  };
  return std::ranges::none_of(problem.attrs, too_large) &&
         std::ranges::none_of(
             problem.inputs,
             [&](const SymbolicOperand& in) { return Underflows(in.constant, half); }) &&
         std::ranges::all_of(problem.epilogue, [&](const Pointwise& step) {
           return StepToleratesHalf(step, node, half);
         });
}

bool NeedsFloat32(const Tensor& constant, DType half) {
  const std::span<const float> values = FloatsOf(constant);
  const float largest = LimitsOf(half).largest;
  const auto too_large = [largest](float x) { return std::abs(x) > largest && std::isfinite(x); };
  return std::ranges::any_of(values, too_large) ||
         (std::ranges::all_of(values, [](float x) { return x == std::trunc(x); }) &&
          std::ranges::any_of(values, [&](float x) { return LosesDigits(x, half); }));
}

bool ResultNeedsFloat32(const SymbolicProblem& problem, bool input_needs_float32, DType half) {
  bool needs_float32 = input_needs_float32 && !problem.schema->has(kNormalizes);
  if (problem.schema->has(kConvertsDType)) needs_float32 = IsWideInteger(problem.dtype());
  for (const Pointwise& step : problem.epilogue) {
    if (IsBounded(step.kind)) needs_float32 = false;
    if (step.binary()) needs_float32 |= input_needs_float32;
    if (step.kind == Kind::kLinear) {
      needs_float32 |= TooLarge(step.alpha, half) || TooLarge(step.beta, half);
    }
  }
  return needs_float32;
}

bool IsMask(const SymbolicProblem& problem, size_t input) {
  const std::vector<SlotSpec>& slots = problem.schema->inputs();
  const size_t slot = FindSlot(slots, problem.inputs[input].slot);
  return slot < slots.size() && slots[slot].is(kScoreMask);
}

double MaskLimit(DType half) { return LimitsOf(half).largest / 4; }

}  // namespace opserve
