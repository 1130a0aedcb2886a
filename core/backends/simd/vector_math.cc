#include "core/backends/simd/vector_math.h"

#include <algorithm>
#include <array>

// One target per register width keeps the build short.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/simd/vector_math.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Kind = Pointwise::Kind;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;

HWY_INLINE Vec Splat(double value) { return hn::Set(Tag(), static_cast<float>(value)); }

// Comparisons, unlike min and max instructions, let NaN through.
HWY_INLINE Vec Clip(Vec x, Vec low, Vec high) {
  return hn::IfThenElse(hn::Lt(x, low), low, hn::IfThenElse(hn::Gt(x, high), high, x));
}

HWY_INLINE Vec Exp(Vec x) {
  const Vec result = hn::Exp(Tag(), Clip(x, Splat(-104), Splat(89)));
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

HWY_INLINE Vec Sigmoid(Vec x) { return hn::Div(Splat(1), hn::Add(Splat(1), Exp(hn::Neg(x)))); }

// Abramowitz and Stegun's formula 7.1.26 for erfc, which is within 1.5e-7.
HWY_INLINE Vec Gelu(Vec x) {
  const Vec z = hn::Mul(hn::Abs(x), Splat(0.7071067811865476));
  const Vec t = hn::Div(Splat(1), hn::MulAdd(z, Splat(0.3275911), Splat(1)));
  Vec series = Splat(1.061405429);
  for (const double term : {-1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0}) {
    series = hn::MulAdd(series, t, Splat(term));
  }
  const Vec tail = hn::Mul(hn::Mul(series, Exp(hn::Neg(hn::Mul(z, z)))), Splat(0.5));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail)));
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Vec GeluTanh(Vec x) {
  const Vec cubic = hn::Mul(x, hn::MulAdd(hn::Mul(x, x), Splat(0.044715), Splat(1)));
  return hn::Mul(x, Sigmoid(hn::Mul(cubic, Splat(1.5957691216057308))));
}

template <typename Function, typename... Inputs>
HWY_INLINE void Map(const Function& function, float* out, size_t count, const Inputs*... in) {
  const Tag tag;
  const size_t lanes = hn::Lanes(tag);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes)
    hn::StoreU(function(hn::LoadU(tag, in + i)...), tag, out + i);
  if (i < count)
    hn::StoreN(function(hn::LoadN(tag, in + i, count - i)...), tag, out + i, count - i);
}

}  // namespace

void UnaryLoop(const Pointwise& step, const float* in, float* out, size_t count) {
  const Vec alpha = Splat(step.alpha);
  const Vec beta = Splat(step.beta);
  const Vec zero = Splat(0);
  const auto map = [&](const auto& function) HWY_ATTR { Map(function, out, count, in); };
  const auto gate = [=](Vec x)
                        HWY_ATTR { return Clip(hn::MulAdd(x, alpha, beta), zero, Splat(1)); };
  switch (step.kind) {
    case Kind::kAbs:
      return map([](Vec x) HWY_ATTR { return hn::Abs(x); });
    case Kind::kClip:
      return map([=](Vec x) HWY_ATTR { return Clip(x, alpha, beta); });
    case Kind::kExp:
      return map([](Vec x) HWY_ATTR { return Exp(x); });
    case Kind::kGelu:
      return map([](Vec x) HWY_ATTR { return Gelu(x); });
    case Kind::kGeluTanh:
      return map([](Vec x) HWY_ATTR { return GeluTanh(x); });
    case Kind::kHardSigmoid:
      return map(gate);
    case Kind::kHardSwish:
      return map([=](Vec x) HWY_ATTR { return hn::Mul(x, gate(x)); });
    case Kind::kLeakyRelu:
      return map([=](Vec x)
                     HWY_ATTR { return hn::IfThenElse(hn::Lt(x, zero), hn::Mul(x, alpha), x); });
    case Kind::kLinear:
      return map([=](Vec x) HWY_ATTR { return hn::MulAdd(x, alpha, beta); });
    case Kind::kRelu:
      return map([=](Vec x) HWY_ATTR { return hn::IfThenZeroElse(hn::Lt(x, zero), x); });
    case Kind::kSigmoid:
      return map([](Vec x) HWY_ATTR { return Sigmoid(x); });
    case Kind::kSqrt:
      return map([](Vec x) HWY_ATTR { return hn::Sqrt(x); });
    case Kind::kSwish:
      return map([](Vec x) HWY_ATTR { return hn::Mul(x, Sigmoid(x)); });
    case Kind::kTanh:
      return map([](Vec x)
                     HWY_ATTR { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(Tag(), x)); });
    default:
      return;
  }
}

void BinaryLoop(Kind kind, const float* left, const float* right, float* out, size_t count) {
  const auto map = [&](const auto& function) HWY_ATTR { Map(function, out, count, left, right); };
  switch (kind) {
    case Kind::kAdd:
      return map([](Vec x, Vec y) HWY_ATTR { return hn::Add(x, y); });
    case Kind::kDiv:
      return map([](Vec x, Vec y) HWY_ATTR { return hn::Div(x, y); });
    case Kind::kMax:
      return map([](Vec x, Vec y)
                     HWY_ATTR { return hn::IfThenElse(hn::Or(hn::Lt(x, y), hn::IsNaN(y)), y, x); });
    case Kind::kMin:
      return map([](Vec x, Vec y)
                     HWY_ATTR { return hn::IfThenElse(hn::Or(hn::Gt(x, y), hn::IsNaN(y)), y, x); });
    case Kind::kMul:
      return map([](Vec x, Vec y) HWY_ATTR { return hn::Mul(x, y); });
    case Kind::kSub:
      return map([](Vec x, Vec y) HWY_ATTR { return hn::Sub(x, y); });
    default:
      return;
  }
}

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::simd {

HWY_EXPORT(UnaryLoop);
HWY_EXPORT(BinaryLoop);

bool IsVectorized(Pointwise::Kind kind) {
  using enum Pointwise::Kind;
  constexpr std::array kKinds = {kAbs,         kClip,      kExp,       kGelu,   kGeluTanh,
                                 kHardSigmoid, kHardSwish, kLeakyRelu, kLinear, kRelu,
                                 kSigmoid,     kSqrt,      kSwish,     kTanh,   kAdd,
                                 kDiv,         kMax,       kMin,       kMul,    kSub};
  return std::ranges::find(kKinds, kind) != kKinds.end();
}

void ApplyUnary(const Pointwise& step, const float* in, float* out, size_t count) {
  HWY_DYNAMIC_DISPATCH(UnaryLoop)(step, in, out, count);
}

void ApplyBinary(Pointwise::Kind kind, const float* left, const float* right, float* out,
                 size_t count) {
  HWY_DYNAMIC_DISPATCH(BinaryLoop)(kind, left, right, out, count);
}

}  // namespace opserve::simd
#endif  // HWY_ONCE
