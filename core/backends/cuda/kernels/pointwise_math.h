#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_POINTWISE_MATH_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_POINTWISE_MATH_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/backends/cuda/kernels/element.h"
#include "core/backends/cuda/kernels/pointwise.h"

// What each pointwise step computes.

namespace opserve::cuda {

OPSERVE_INLINE float Clip(float x, float low, float high) {
  return x < low ? low : high < x ? high : x;
}

OPSERVE_INLINE float Softplus(float x) { return Larger()(x, 0) + log1pf(expf(-fabsf(x))); }

// From a remainder with the dividend's sign to one with the divisor's.
template <typename T>
OPSERVE_INLINE T FlooredRemainder(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

// The steps that models seldom have. One copy of their code serves all elements of a pack.
OPSERVE_NOINLINE float ApplyRareStep(Pointwise::Kind kind, float alpha, float x, float y) {
  using Kind = Pointwise::Kind;
  switch (kind) {
    case Kind::kAbs:
      return fabsf(x);
    case Kind::kAcos:
      return acosf(x);
    case Kind::kAcosh:
      return acoshf(x);
    case Kind::kAsin:
      return asinf(x);
    case Kind::kAsinh:
      return asinhf(x);
    case Kind::kAtan:
      return atanf(x);
    case Kind::kAtanh:
      return atanhf(x);
    case Kind::kCeil:
      return ceilf(x);
    case Kind::kCos:
      return cosf(x);
    case Kind::kCosh:
      return coshf(x);
    case Kind::kElu:
      return x < 0 ? alpha * expm1f(x) : x;
    case Kind::kErf:
      return erff(x);
    case Kind::kExp:
      return expf(x);
    case Kind::kFloor:
      return floorf(x);
    case Kind::kFloorDiv:
      // In float32 a quotient just below a whole number would round up to it.
      return static_cast<float>(floor(static_cast<double>(x) / y));
    case Kind::kFmod:
      return fmodf(x, y);
    case Kind::kLog:
      return logf(x);
    case Kind::kLog1p:
      return log1pf(x);
    case Kind::kMish:
      return x * tanhf(Softplus(x));
    case Kind::kMod:
      return FlooredRemainder(fmodf(x, y), y);
    case Kind::kPow:
    case Kind::kPower: {
      const float exponent = kind == Kind::kPow ? y : alpha;
      return exponent == 2 ? x * x : powf(x, exponent);
    }
    case Kind::kReciprocal:
      return 1 / x;
    case Kind::kRound:
      return rintf(x);
    case Kind::kRoundAway:
      return roundf(x);
    case Kind::kSign:
      return x == 0 || x != x ? x : copysignf(1, x);
    case Kind::kSin:
      return sinf(x);
    case Kind::kSinh:
      return sinhf(x);
    case Kind::kSoftplus:
      return Softplus(x);
    case Kind::kSoftsign:
      return x / (1 + fabsf(x));
    case Kind::kSqrt:
      return sqrtf(x);
    case Kind::kTan:
      return tanf(x);
    default:
      return tanhf(x);
  }
}

// Leaves the result in `xs`, or returns false for a rare step.
template <int kWidth>
OPSERVE_INLINE bool ApplyCommonStep(const Step<float>& step, FloatPack<kWidth>& xs,
                                    const FloatPack<kWidth>& ys) {
  using Kind = Pointwise::Kind;
  constexpr float kRootHalf = 0.70710678F;
  constexpr float kRootTwoOverPi = 0.79788456F;
  const float alpha = step.alpha;
  const float beta = step.beta;
  const auto binary = [&](auto function) {
    xs = Zip(xs, ys, function);
    return true;
  };
  const auto unary = [&](auto function) {
    xs = Map(xs, function);
    return true;
  };
  switch (step.kind) {
    case Kind::kAdd:
      return binary(Sum());
    case Kind::kSub:
      return binary([](float x, float y) { return x - y; });
    case Kind::kMul:
      return binary(Times());
    case Kind::kDiv:
      return binary([](float x, float y) { return x / y; });
    case Kind::kMax:
      return binary(Larger());
    case Kind::kMin:
      return binary(Smaller());
    case Kind::kPrelu:
      return binary([](float x, float y) { return x < 0 ? x * y : x; });
    case Kind::kLinear:
      return unary([=](float x) { return fmaf(alpha, x, beta); });
    case Kind::kRelu:
      return unary([](float x) { return x < 0 ? 0 : x; });
    case Kind::kLeakyRelu:
      return unary([=](float x) { return x < 0 ? alpha * x : x; });
    case Kind::kClip:
      return unary([=](float x) { return Clip(x, alpha, beta); });
    case Kind::kHardSigmoid:
      return unary([=](float x) { return Clip(fmaf(alpha, x, beta), 0, 1); });
    case Kind::kHardSwish:
      return unary([=](float x) { return x * Clip(fmaf(alpha, x, beta), 0, 1); });
    case Kind::kSigmoid:
      return unary([](float x) { return 1 / (1 + expf(-x)); });
    case Kind::kSwish:
      return unary([](float x) { return x / (1 + expf(-x)); });
    case Kind::kGelu:
      return unary([](float x) { return x / 2 * (1 + erff(x * kRootHalf)); });
    case Kind::kGeluTanh:
      return unary([](float x) {
        return x / 2 * (1 + tanhf(kRootTwoOverPi * (x + 0.044715F * x * x * x)));
      });
    default:
      return false;
  }
}

OPSERVE_INLINE uint64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto factor = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, factor *= factor) {
    if ((bits & 1) != 0) result *= factor;
  }
  return result;
}

OPSERVE_INLINE bool Divides(Pointwise::Kind kind) {
  using Kind = Pointwise::Kind;
  return kind == Kind::kDiv || kind == Kind::kFloorDiv || kind == Kind::kFmod || kind == Kind::kMod;
}

// y is not 0.
OPSERVE_INLINE uint64_t DivideIntegers(Pointwise::Kind kind, int64_t x, int64_t y) {
  using Kind = Pointwise::Kind;
  const uint64_t quotient = y == -1 ? 0 - static_cast<uint64_t>(x) : static_cast<uint64_t>(x / y);
  const auto remainder = static_cast<int64_t>(x - quotient * y);
  if (kind == Kind::kDiv) return quotient;
  if (kind == Kind::kFmod) return remainder;
  const int64_t floored = FlooredRemainder(remainder, y);
  if (kind == Kind::kMod) return floored;
  return floored == remainder ? quotient : quotient - 1;
}

// Unsigned arithmetic wraps where signed would be undefined.
OPSERVE_INLINE uint64_t ApplyStep(const Step<int64_t>& step, int64_t x, int64_t y) {
  using Kind = Pointwise::Kind;
  const auto bits = static_cast<uint64_t>(x);
  switch (step.kind) {
    case Kind::kAbs:
      return x < 0 ? 0 - bits : bits;
    case Kind::kClip:
      return x < step.alpha ? step.alpha : std::min(x, step.beta);
    case Kind::kLinear:
      return bits * step.alpha + step.beta;
    case Kind::kRelu:
      return x < 0 ? 0 : x;
    case Kind::kSign:
      return x < 0 ? -1 : x > 0 ? 1 : 0;
    case Kind::kAdd:
      return bits + y;
    case Kind::kSub:
      return bits - y;
    case Kind::kMul:
      return bits * y;
    case Kind::kMax:
      return std::max(x, y);
    case Kind::kMin:
      return std::min(x, y);
    case Kind::kPow:
      return IntegerPower(x, y);
    case Kind::kPower:
      return IntegerPower(x, step.alpha);
    case Kind::kPrelu:
      return x < 0 ? bits * y : bits;
    default:  // Rounding changes nothing, and the shape rules allow the others for floats alone.
      return Divides(step.kind) ? DivideIntegers(step.kind, x, y) : bits;
  }
}

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_POINTWISE_MATH_H_
