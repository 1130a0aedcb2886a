#include "core/backends/cpu/simd/vector_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/simd/vector_math.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
#include "core/backends/cpu/simd/float_vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {
namespace {

using Kind = Pointwise::Kind;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;

HWY_INLINE Vec Splat(double value) { return hn::Set(Tag(), static_cast<float>(value)); }

// Comparisons, unlike min and max instructions, let NaN through.
HWY_INLINE Vec Clip(Vec x, Vec low, Vec high) {
  return hn::IfThenElse(hn::Lt(x, low), low, hn::IfThenElse(hn::Gt(x, high), high, x));
}

// Highway's sine and cosine fail for large angles, which position encodings have.
HWY_INLINE Vec MendLargeAngles(Vec x, Vec y, float (*exact)(float)) {
  constexpr float kMaxAngle = 256;
  if (hn::AllTrue(Tag(), hn::Le(hn::Abs(x), Splat(kMaxAngle)))) return y;
  std::array<float, hn::MaxLanes(Tag())> angles;
  std::array<float, hn::MaxLanes(Tag())> values;
  hn::StoreU(x, Tag(), angles.data());
  hn::StoreU(y, Tag(), values.data());
  for (size_t i = 0; i < hn::Lanes(Tag()); ++i) {
    if (!(std::abs(angles[i]) <= kMaxAngle)) values[i] = exact(angles[i]);
  }
  return hn::LoadU(Tag(), values.data());
}

HWY_INLINE Vec Exp(Vec x) {
  const Vec result = hn::Exp(Tag(), Clip(x, Splat(-104), Splat(89)));
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

// Half the work of Exp and within 3e-7 of it, but 0 below 1e-38 and infinite above 2e38.
HWY_INLINE Vec FastExp(Vec x) {
  // Adding this leaves the nearest integer, with the exponent's bias, in the low bits.
  const Vec shift = Splat(0x1.8p23 + 127);
#if HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128
  x = hn::Min(Splat(88.7), hn::Max(Splat(-88), x));  // These give their second operand for NaN.
#else
  x = Clip(x, Splat(-88), Splat(88.7));
#endif
  const Vec shifted = hn::MulAdd(x, Splat(std::numbers::log2e), shift);
  const Vec exponent = hn::Sub(shifted, shift);
  Vec rest = hn::NegMulAdd(exponent, Splat(0.693359375), x);
  rest = hn::NegMulAdd(exponent, Splat(std::numbers::ln2 - 0.693359375), rest);
  Vec series = Splat(0.00829030823);
  for (const double term : {0.0418979651, 0.166676365, 0.499991493, 0.999999707, 1.0}) {
    series = hn::MulAdd(series, rest, Splat(term));
  }
  const auto bits = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted));
  return hn::Mul(series, hn::BitCast(Tag(), bits));
}

// factor * sigmoid(x)
HWY_INLINE Vec TimesSigmoid(Vec factor, Vec x) {
  return hn::Div(factor, hn::Add(Splat(1), FastExp(hn::Neg(x))));
}

// For z >= 0: Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7.
HWY_INLINE Vec Erfc(Vec z) {
  const Vec t = hn::Div(Splat(1), hn::MulAdd(z, Splat(0.3275911), Splat(1)));
  Vec series = Splat(1.061405429);
  for (const double term : {-1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0}) {
    series = hn::MulAdd(series, t, Splat(term));
  }
  return hn::Mul(series, FastExp(hn::Neg(hn::Mul(z, z))));
}

// Near 0, where 1 - erfc would lose its digits, by the Taylor series.
HWY_INLINE Vec Erf(Vec x) {
  const Vec square = hn::Mul(x, x);
  Vec series = Splat(-1.0 / 1320);
  for (const double term : {1.0 / 216, -1.0 / 42, 1.0 / 10, -1.0 / 3, 1.0}) {
    series = hn::MulAdd(series, square, Splat(term));
  }
  return hn::IfThenElse(hn::Lt(square, Splat(0.25)),
                        hn::Mul(hn::Mul(x, series), Splat(1.1283791670955126)),
                        hn::CopySign(hn::Sub(Splat(1), Erfc(hn::Abs(x))), x));
}

HWY_INLINE Vec Gelu(Vec x) {
  const Vec tail = hn::Mul(Erfc(hn::Mul(hn::Abs(x), Splat(0.7071067811865476))), Splat(0.5));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail)));
}

// Highway's Log handles only positive, finite numbers.
HWY_INLINE Vec Log(Vec x) {
  const Vec positive = hn::IfThenElse(hn::IsInf(x), x, hn::Log(Tag(), x));
  const Vec other = hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-HUGE_VAL), hn::NaN(Tag()));
  return hn::IfThenElse(hn::Gt(x, Splat(0)), positive, other);
}

// The quotient makes up for the rounding of 1 + x.
HWY_INLINE Vec Log1p(Vec x) {
  const Vec sum = hn::Add(x, Splat(1));
  const Vec kept = hn::Sub(sum, Splat(1));
  const Vec correction = hn::IfThenElse(hn::Eq(kept, x), Splat(1), hn::Div(x, kept));
  return hn::IfThenElse(hn::Eq(sum, Splat(1)), x, hn::Mul(Log(sum), correction));
}

HWY_INLINE Vec Softplus(Vec x) {
  return hn::Add(hn::IfThenZeroElse(hn::Lt(x, Splat(0)), x), Log1p(Exp(hn::Neg(hn::Abs(x)))));
}

// tanh(log(1 + e)) is n / (n + 2), where n is e * (e + 2).
HWY_INLINE Vec Mish(Vec x) {
  const Vec e = Exp(hn::Min(x, Splat(20)));
  const Vec n = hn::Mul(e, hn::Add(e, Splat(2)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, Splat(2))));
}

HWY_INLINE Vec Elu(Vec x, Vec alpha) {
  const Vec curve = hn::Expm1(Tag(), Clip(x, Splat(-30), Splat(0)));
  return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(curve, alpha), x);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Vec GeluTanh(Vec x) {
  const Vec cubic = hn::Mul(x, hn::MulAdd(hn::Mul(x, x), Splat(0.044715), Splat(1)));
  return TimesSigmoid(x, hn::Mul(cubic, Splat(1.5957691216057308)));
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

void PowerLoop(double exponent, const float* in, float* out, size_t count) {
  const auto map = [&](const auto& function) HWY_ATTR { Map(function, out, count, in); };
  if (exponent == 1) return map([](Vec x) HWY_ATTR { return x; });
  if (exponent == 2) return map([](Vec x) HWY_ATTR { return hn::Mul(x, x); });
  if (exponent == 3) return map([](Vec x) HWY_ATTR { return hn::Mul(hn::Mul(x, x), x); });
  if (exponent == -1) return map([](Vec x) HWY_ATTR { return hn::Div(Splat(1), x); });
  if (std::abs(exponent) == 0.5) {
    // Unlike sqrt, pow ignores the sign of 0 and of infinity.
    return map([=](Vec x) HWY_ATTR {
      const Vec root = hn::Abs(hn::IfThenElse(hn::IsInf(x), x, hn::Sqrt(x)));
      return exponent > 0 ? root : hn::Div(Splat(1), root);
    });
  }
  for (size_t i = 0; i < count; ++i) out[i] = static_cast<float>(std::pow(in[i], exponent));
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
      return map([](Vec x) HWY_ATTR { return TimesSigmoid(Splat(1), x); });
    case Kind::kSqrt:
      return map([](Vec x) HWY_ATTR { return hn::Sqrt(x); });
    case Kind::kSwish:
      return map([](Vec x) HWY_ATTR { return TimesSigmoid(x, x); });
    case Kind::kTanh:
      return map([](Vec x)
                     HWY_ATTR { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(Tag(), x)); });
    case Kind::kCeil:
      return map([](Vec x) HWY_ATTR { return hn::Ceil(x); });
    case Kind::kElu:
      return map([=](Vec x) HWY_ATTR { return Elu(x, alpha); });
    case Kind::kErf:
      return map([](Vec x) HWY_ATTR { return Erf(x); });
    case Kind::kFloor:
      return map([](Vec x) HWY_ATTR { return hn::Floor(x); });
    case Kind::kLog:
      return map([](Vec x) HWY_ATTR { return Log(x); });
    case Kind::kLog1p:
      return map([](Vec x) HWY_ATTR { return Log1p(x); });
    case Kind::kMish:
      return map([](Vec x) HWY_ATTR { return Mish(x); });
    case Kind::kPower:
      return PowerLoop(step.alpha, in, out, count);
    case Kind::kReciprocal:
      return PowerLoop(-1, in, out, count);
    case Kind::kRound:
      return map([](Vec x) HWY_ATTR { return hn::Round(x); });
    case Kind::kRoundAway:
      // Adding the float just below a half is exact enough for every x, as a half itself is not.
      return map([](Vec x) HWY_ATTR {
        return hn::Trunc(hn::Add(x, hn::CopySign(hn::Set(hn::DFromV<Vec>(), 0x1.fffffep-2F), x)));
      });
    case Kind::kSoftplus:
      return map([](Vec x) HWY_ATTR { return Softplus(x); });
    case Kind::kSoftsign:
      return map([](Vec x) HWY_ATTR { return hn::Div(x, hn::Add(hn::Abs(x), Splat(1))); });
    case Kind::kCos:
      return map([](Vec x) HWY_ATTR { return MendLargeAngles(x, hn::Cos(Tag(), x), ::cosf); });
    case Kind::kSin:
      return map([](Vec x) HWY_ATTR { return MendLargeAngles(x, hn::Sin(Tag(), x), ::sinf); });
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
      return map([](Vec x, Vec y) HWY_ATTR { return Larger(x, y); });
    case Kind::kMin:
      return map([](Vec x, Vec y) HWY_ATTR { return Smaller(x, y); });
    case Kind::kPrelu:
      return map([](Vec x, Vec y)
                     HWY_ATTR { return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, y), x); });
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

bool IsVectorized(const Pointwise& step) {
  using enum Pointwise::Kind;
  constexpr std::array kKinds = {
      kAbs,    kClip,     kExp,      kGelu,     kGeluTanh, kHardSigmoid, kHardSwish,  kLeakyRelu,
      kLinear, kRelu,     kSigmoid,  kSqrt,     kSwish,    kTanh,        kAdd,        kDiv,
      kMax,    kMin,      kMul,      kSub,      kCeil,     kCos,         kElu,        kErf,
      kFloor,  kLog,      kLog1p,    kMish,     kPower,    kPrelu,       kReciprocal, kRound,
      kSin,    kSoftplus, kSoftsign, kRoundAway};
  // A factor that overflows float32 would turn 0 into NaN.
  return std::ranges::find(kKinds, step.kind) != kKinds.end() &&
         (step.kind == kClip || std::abs(step.alpha) <= std::numeric_limits<float>::max());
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
