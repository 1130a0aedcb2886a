#include <algorithm>
#include <atomic>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include "core/backends/reference/broadcaster.h"
#include "core/backends/reference/fused.h"
#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"

namespace opserve::reference {
namespace {

using Kind = Pointwise::Kind;

double Clip(double x, double low, double high) { return x < low ? low : std::min(x, high); }

double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

// From a remainder with the dividend's sign to one with the divisor's.
template <typename T>
T FlooredRemainder(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

double Apply(const Pointwise& step, double x, double y) {
  switch (step.kind) {
    case Kind::kAbs:
      return std::abs(x);
    case Kind::kClip:
      return Clip(x, step.alpha, step.beta);
    case Kind::kExp:
      return std::exp(x);
    case Kind::kGelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Kind::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Kind::kHardSigmoid:
      return Clip(step.alpha * x + step.beta, 0, 1);
    case Kind::kHardSwish:
      return x * Clip(step.alpha * x + step.beta, 0, 1);
    case Kind::kLeakyRelu:
      return x < 0 ? step.alpha * x : x;
    case Kind::kLinear:
      return step.alpha * x + step.beta;
    case Kind::kRelu:
      return x < 0 ? 0 : x;
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kSqrt:
      return std::sqrt(x);
    case Kind::kSwish:
      return x / (1 + std::exp(-x));
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kAdd:
      return x + y;
    case Kind::kDiv:
      return x / y;
    case Kind::kMax:
      return std::isnan(y) ? y : std::max(x, y);
    case Kind::kMin:
      return std::isnan(y) ? y : std::min(x, y);
    case Kind::kMul:
      return x * y;
    case Kind::kPow:
      return std::pow(x, y);
    case Kind::kAcos:
      return std::acos(x);
    case Kind::kAcosh:
      return std::acosh(x);
    case Kind::kAsin:
      return std::asin(x);
    case Kind::kAsinh:
      return std::asinh(x);
    case Kind::kAtan:
      return std::atan(x);
    case Kind::kAtanh:
      return std::atanh(x);
    case Kind::kCeil:
      return std::ceil(x);
    case Kind::kCos:
      return std::cos(x);
    case Kind::kCosh:
      return std::cosh(x);
    case Kind::kElu:
      return x < 0 ? step.alpha * std::expm1(x) : x;
    case Kind::kErf:
      return std::erf(x);
    case Kind::kFloor:
      return std::floor(x);
    case Kind::kFloorDiv:
      return std::floor(x / y);
    case Kind::kFmod:
      return std::fmod(x, y);
    case Kind::kLog:
      return std::log(x);
    case Kind::kLog1p:
      return std::log1p(x);
    case Kind::kMish:
      return x * std::tanh(Softplus(x));
    case Kind::kMod:
      return FlooredRemainder(std::fmod(x, y), y);
    case Kind::kPower:
      return std::pow(x, step.alpha);
    case Kind::kPrelu:
      return x < 0 ? x * y : x;
    case Kind::kReciprocal:
      return 1 / x;
    case Kind::kRound:
      return std::nearbyint(x);
    case Kind::kRoundAway:
      return std::round(x);
    case Kind::kSign:
      return x == 0 || std::isnan(x) ? x : std::copysign(1, x);
    case Kind::kSin:
      return std::sin(x);
    case Kind::kSinh:
      return std::sinh(x);
    case Kind::kSoftplus:
      return Softplus(x);
    case Kind::kSoftsign:
      return x / (1 + std::abs(x));
    case Kind::kTan:
      return std::tan(x);
    case Kind::kSub:
      break;
  }
  return x - y;
}

int64_t Truncate(double value) { return LoadInt(DType::kFloat64, &value, 0); }

uint64_t Power(uint64_t factor, uint64_t bits) {
  uint64_t result = 1;
  for (; bits != 0; bits >>= 1, factor *= factor) {
    if ((bits & 1) != 0) result *= factor;
  }
  return result;
}

uint64_t Power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  return Power(static_cast<uint64_t>(base), static_cast<uint64_t>(exponent));
}

// Unsigned arithmetic wraps where signed would be undefined. Division by zero gives nothing.
std::optional<int64_t> Apply(const Pointwise& step, int64_t x, int64_t y) {
  const auto a = static_cast<uint64_t>(x);
  const auto b = static_cast<uint64_t>(y);
  switch (step.kind) {
    case Kind::kAbs:
      return x < 0 ? 0 - a : a;
    case Kind::kClip:
      return std::clamp(x, Truncate(step.alpha), Truncate(step.beta));
    case Kind::kLinear:
      return a * Truncate(step.alpha) + Truncate(step.beta);
    case Kind::kRelu:
      return std::max<int64_t>(x, 0);
    case Kind::kAdd:
      return a + b;
    case Kind::kDiv:
      if (y == 0) return std::nullopt;
      return y == -1 ? static_cast<int64_t>(0 - a) : x / y;
    case Kind::kMax:
      return std::max(x, y);
    case Kind::kMin:
      return std::min(x, y);
    case Kind::kMul:
      return a * b;
    case Kind::kPow:
      return Power(x, y);
    case Kind::kSub:
      return a - b;
    case Kind::kPower:
      return Power(x, Truncate(step.alpha));
    case Kind::kPrelu:
      return x < 0 ? a * b : a;
    case Kind::kSign:
      return std::clamp<int64_t>(x, -1, 1);
    case Kind::kFloorDiv:
      if (y == 0) return std::nullopt;
      if (y == -1) return 0 - a;
      return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
    case Kind::kFmod:
    case Kind::kMod:
      if (y == 0) return std::nullopt;
      if (y == -1) return 0;
      return step.kind == Kind::kMod ? FlooredRemainder(x % y, y) : x % y;
    default:  // Rounding changes nothing, and the shape rules allow the others for floats alone.
      return x;
  }
}

// The steps that differ for a uint64 that int64 cannot hold.
std::optional<int64_t> ApplyUnsigned(const Pointwise& step, uint64_t x, uint64_t y) {
  const auto limit = [](double value) {
    uint64_t saturated = 0;
    StoreFloat(DType::kUInt64, &saturated, 0, value);
    return saturated;
  };
  switch (step.kind) {
    case Kind::kAbs:
    case Kind::kPrelu:
    case Kind::kRelu:
      return x;
    case Kind::kClip:
      return std::clamp(x, limit(step.alpha), limit(step.beta));
    case Kind::kDiv:
    case Kind::kFloorDiv:
      return y == 0 ? std::nullopt : std::optional(x / y);
    case Kind::kFmod:
    case Kind::kMod:
      return y == 0 ? std::nullopt : std::optional(x % y);
    case Kind::kMax:
      return std::max(x, y);
    case Kind::kMin:
      return std::min(x, y);
    case Kind::kPow:
      return Power(x, y);
    case Kind::kSign:
      return x != 0 ? 1 : 0;
    default:
      return Apply(step, static_cast<int64_t>(x), static_cast<int64_t>(y));
  }
}

absl::Status Cast(const Problem& problem, const KernelArgs& args) {
  const Reader in(problem, args);
  const Writer out(problem, args);
  const bool as_float = IsFloat(problem.dtype()) || IsFloat(problem.output().dtype);
  for (int64_t i = 0, count = problem.output().elements(); i < count; ++i) {
    as_float ? out.SetFloat(i, in.Float(i)) : out.SetInt(i, in.Int(i));
  }
  return absl::OkStatus();
}

}  // namespace

double ApplyUnary(const Pointwise& step, double x) { return Apply(step, x, x); }

absl::Status ApplyEpilogue(const Problem& problem, const KernelArgs& args) {
  const TensorType& type = problem.output();
  const auto input = [&](size_t index) { return Broadcaster(problem, args, index); };
  const Broadcaster result(type, args.outputs[0], type.shape);
  const Writer out(problem, args);
  const int64_t count = type.elements();
  std::atomic<bool> divides_by_zero = false;
  for (const Pointwise& step : problem.epilogue) {
    const bool first = problem.pointwise && &step == problem.epilogue.data();
    const Broadcaster running = first ? input(0) : result;
    const Broadcaster operand = step.binary() ? input(step.operand) : running;
    const Broadcaster& x = step.reversed ? operand : running;
    const Broadcaster& y = step.reversed ? running : operand;
    ParallelFor(count, count > 4096, [&](int64_t i) {
      if (IsFloat(type.dtype)) {
        out.SetFloat(i, Apply(step, x.Float(i), y.Float(i)));
      } else if (const std::optional<int64_t> value = type.dtype == DType::kUInt64
                                                          ? ApplyUnsigned(step, x.Int(i), y.Int(i))
                                                          : Apply(step, x.Int(i), y.Int(i))) {
        out.SetInt(i, *value);
      } else {
        divides_by_zero = true;
      }
    });
  }
  if (divides_by_zero) return InvalidArgument("input Y holds 0: integer division by zero");
  return absl::OkStatus();
}

void RegisterPointwiseKernels(KernelRegistry& registry) {
  Register(registry, kAnyPointwiseOp, kNumberDTypes, ApplyEpilogue);
  Register(registry, "cast", kAllDTypes, Cast);
}

}  // namespace opserve::reference
