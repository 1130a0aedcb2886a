// What the microkernels share. Highway includes it once for each instruction set.
#if defined(OPSERVE_CORE_BACKENDS_CPU_GEMM_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CORE_BACKENDS_CPU_GEMM_VECTORS_INL_H_
#undef OPSERVE_CORE_BACKENDS_CPU_GEMM_VECTORS_INL_H_
#else
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "core/backends/cpu/gemm/microkernels.h"

// For a lambda whose vectors must stay in registers.
#define OPSERVE_INLINE HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
inline constexpr int64_t kLanes = hn::MaxLanes(Tag());
inline constexpr int kLineFloats = 16;
inline constexpr int kRegisters = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

HWY_INLINE Vec Splat(double value) { return hn::Set(Tag(), static_cast<float>(value)); }

// sum += x * y. Left to choose among x86's three forms of it, GCC moves the sums from register to
// register and runs out of them.
HWY_INLINE void Accumulate(Vec& sum, Vec x, Vec y) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(y.raw));
#else
  sum = hn::MulAdd(x, y, sum);
#endif
}

HWY_INLINE Vec LoadBias(const TileEpilogue& epilogue, int64_t column) {
  return epilogue.bias == nullptr ? Splat(0) : hn::LoadU(Tag(), epilogue.bias + column);
}

// These let a NaN in `x` through. x86's instructions give their second operand if either is one.
#if HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128
HWY_INLINE Vec AtLeast(Vec x, Vec low) { return hn::Max(low, x); }
HWY_INLINE Vec AtMost(Vec x, Vec high) { return hn::Min(high, x); }
#else
HWY_INLINE Vec AtLeast(Vec x, Vec low) { return hn::IfThenElse(hn::Lt(x, low), low, x); }
HWY_INLINE Vec AtMost(Vec x, Vec high) { return hn::IfThenElse(hn::Gt(x, high), high, x); }
#endif

template <int kRows, int kVectors>
HWY_INLINE void Activate(const Activation& activation, Vec (&values)[kRows][kVectors]) {
  const auto apply = [&](const auto& function) OPSERVE_INLINE {
    HWY_UNROLL(24) for (int i = 0; i < kRows * kVectors; ++i) {
      Vec& x = values[i / kVectors][i % kVectors];
      x = function(x);
    }
  };
  if (activation.kind == Activation::Kind::kNone) return;
  if (activation.kind == Activation::Kind::kRelu) {
    return apply([](Vec x) OPSERVE_INLINE { return AtLeast(x, Splat(0)); });
  }
  const Vec alpha = hn::Set(Tag(), activation.alpha);
  const Vec beta = hn::Set(Tag(), activation.beta);
  if (activation.kind == Activation::Kind::kClip) {
    return apply([&](Vec x) OPSERVE_INLINE { return AtMost(AtLeast(x, alpha), beta); });
  }
  apply([&](Vec x) OPSERVE_INLINE {
    return hn::Mul(x, AtMost(AtLeast(hn::MulAdd(x, alpha, beta), Splat(0)), Splat(1)));
  });
}

// The steps along the depth in one turn of a microkernel's loop.
inline constexpr int kUnroll = 4;

// The most rows of accumulators that leave registers for the weights and one broadcast value.
constexpr int MaxRows(int vectors) { return std::min(8, (kRegisters - 1) / vectors - 1); }

// Prefetches a range of bytes, at a pace that reaches its end when the GEMM finishes.
struct Prefetcher {
  Prefetcher(std::span<const float> range, int64_t turns)
      : next(reinterpret_cast<const char*>(range.data())),
        step(std::min<int64_t>((range.size_bytes() + 2 * turns) / (2 * turns + 1),
                               kLineFloats * sizeof(float))) {}

  // Fetches what the next call of Advance will, but in a second range that starts `bytes` later.
  HWY_INLINE void FetchAt(int64_t bytes) const {
    __builtin_prefetch(next + bytes, 0, 2);
    __builtin_prefetch(next + bytes + step, 0, 2);
  }

  HWY_INLINE void Advance() {
    FetchAt(0);
    next += 2 * step;
  }

  const char* next;
  int64_t step;
};

template <int kRows, int kVectors>
HWY_INLINE void AddBlock(Vec (&sums)[kRows][kVectors], const float* from, int64_t stride) {
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row, from += stride) {
    HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) {
      sums[row][i] = hn::Add(sums[row][i], hn::LoadU(Tag(), from + i * kLanes));
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void StoreBlock(const Vec (&sums)[kRows][kVectors], float* to, int64_t stride) {
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row, to += stride) {
    HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) {
      hn::StoreU(sums[row][i], Tag(), to + i * kLanes);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void PrefetchBlock(const float* block, int64_t stride) {
  HWY_UNROLL(16) for (int row = 0; row < kRows; ++row) {
    for (int column = kVectors * kLanes - 1; column >= 0; column -= kLineFloats) {
      __builtin_prefetch(block + row * stride + column);
    }
  }
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_VECTORS_INL_H_
