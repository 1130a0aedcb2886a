#include "core/compiler/passes/precision_rules.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <span>
#include <string_view>

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

struct Limits {
  float smallest;  // With full precision.
  float largest;
  int digits;
};

Limits LimitsOf(DType half) {
  return half == DType::kFloat16 ? Limits{0x1p-14F, 65504, 11} : Limits{0x1p-126F, 0x1.FEp127F, 8};
}

bool IsOneOf(const Problem& problem, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, problem.schema->name()) != ops.end();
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

// Such as the epsilon under a square root, which would become 0.
bool Vanishes(const Tensor& constant, DType half) {
  const std::span<const float> values = FloatsOf(constant);
  return std::ranges::all_of(values, [&](float x) { return x == 0 || TooSmall(x, half); }) &&
         std::ranges::any_of(values, [](float x) { return x != 0; });
}

bool StepBearsRounding(const Pointwise& step, const TypedNode& node, DType half) {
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

bool CountsSomething(DType dtype) {
  return dtype == DType::kInt16 || dtype == DType::kInt32 || dtype == DType::kInt64;
}

}  // namespace

bool IsProduct(const Problem& problem) {
  return IsOneOf(problem, {"attention", "conv2d", "conv2d_transpose", "matmul_v2"});
}

bool BearsRounding(const TypedNode& node, DType half) {
  const Problem& problem = node.problem;
  const bool moves = IsOneOf(problem, {"concat", "concat_enlarged", "expand_v2", "interleave",
                                       "pad", "shuffle", "shuffle_grad", "slice", "split",
                                       "strided_slice", "take", "tile", "transpose2", "where"});
  // Kernels sum in float32, so a mean is safe where a sum is not.
  const bool averages =
      IsOneOf(problem, {"bilinear_interp_v2", "channel_gate", "layer_norm", "nearest_interp_v2",
                        "pool2d", "reduce_max", "reduce_mean", "reduce_min", "residual_layer_norm",
                        "resize", "softmax"});
  if (!node.view && !problem.pointwise && !IsProduct(problem) && !moves && !averages) return false;
  // Padding with the lowest float32, say.
  const auto too_large = [&](const auto& attr) {
    const double* const number = std::get_if<double>(&attr.second);
    return number != nullptr && TooLarge(*number, half);
  };
  return std::ranges::none_of(problem.attrs, too_large) &&
         std::ranges::none_of(problem.inputs,
                              [&](const Operand& in) { return Vanishes(in.constant, half); }) &&
         std::ranges::all_of(problem.epilogue, [&](const Pointwise& step) {
           return StepBearsRounding(step, node, half);
         });
}

bool IsFragile(const Tensor& constant, DType half) {
  const std::span<const float> values = FloatsOf(constant);
  const float largest = LimitsOf(half).largest;
  const auto too_large = [largest](float x) { return std::abs(x) > largest && std::isfinite(x); };
  return std::ranges::any_of(values, too_large) ||
         (std::ranges::all_of(values, [](float x) { return x == std::trunc(x); }) &&
          std::ranges::any_of(values, [&](float x) { return LosesDigits(x, half); }));
}

bool HasFragileResult(const Problem& problem, bool reads_fragile, DType half) {
  bool fragile =
      reads_fragile && !IsOneOf(problem, {"layer_norm", "residual_layer_norm", "softmax"});
  if (IsOneOf(problem, {"cast"})) fragile = CountsSomething(problem.dtype());
  for (const Pointwise& step : problem.epilogue) {
    if (IsBounded(step.kind)) fragile = false;
    if (step.binary()) fragile |= reads_fragile;
    if (step.kind == Kind::kLinear) {
      fragile |= TooLarge(step.alpha, half) || TooLarge(step.beta, half);
    }
  }
  return fragile;
}

bool IsMask(const Problem& problem, size_t input) {
  return problem.inputs[input].slot == "Mask" && IsOneOf(problem, {"attention"});
}

double MaskLimit(DType half) { return LimitsOf(half).largest / 4; }

}  // namespace opserve
