#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_ELEMENT_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_ELEMENT_H_

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/backends/cuda/kernels/portable.h"
#include "core/tensor/dtype.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

// Elements of every dtype, converted as core/tensor/dtype.h describes, alone and in packs.

namespace opserve::cuda {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Storage types without arithmetic. Any byte other than 0 is a true Bool.
enum class Half : uint16_t {};
enum class BFloat16 : uint16_t {};
enum class Bool : uint8_t {};

#ifdef __CUDACC__
OPSERVE_INLINE float Widen(Half x) { return __half2float(__ushort_as_half(uint16_t(x))); }
OPSERVE_INLINE float Widen(BFloat16 x) {
  return __bfloat162float(__ushort_as_bfloat16(uint16_t(x)));
}
OPSERVE_INLINE Half ToHalf(float x) { return Half{__half_as_ushort(__float2half_rn(x))}; }
OPSERVE_INLINE Half ToHalf(double x) { return Half{__half_as_ushort(__double2half(x))}; }
OPSERVE_INLINE BFloat16 ToBFloat16(float x) {
  return BFloat16{__bfloat16_as_ushort(__float2bfloat16_rn(x))};
}
#else
inline float Widen(Half x) { return std::bit_cast<_Float16>(x); }
inline float Widen(BFloat16 x) { return std::bit_cast<float>(static_cast<uint32_t>(x) << 16); }
inline Half ToHalf(double x) { return std::bit_cast<Half>(static_cast<_Float16>(x)); }
inline BFloat16 ToBFloat16(float x) {
  BFloat16 result{};
  StoreFloat(DType::kBFloat16, &result, 0, x);
  return result;
}
#endif
OPSERVE_INLINE int Widen(Bool x) { return x == Bool{} ? 0 : 1; }

template <typename To, typename From>
OPSERVE_INLINE To Convert(From x) {
  if constexpr (std::is_enum_v<From>) {
    return Convert<To>(Widen(x));
  } else if constexpr (std::is_same_v<To, Half>) {
    return ToHalf(static_cast<std::conditional_t<std::is_same_v<From, double>, double, float>>(x));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return ToBFloat16(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return static_cast<Bool>(x != 0);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr To kLowest = std::numeric_limits<To>::min();
    constexpr To kHighest = std::numeric_limits<To>::max();
    if (x != x) return 0;
    if (x <= static_cast<From>(kLowest)) return kLowest;
    return x >= static_cast<From>(kHighest) ? kHighest : static_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

// Calls visit with a value of the dtype's element type.
template <typename Visitor>
OPSERVE_INLINE auto VisitDType(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kFloat16:
      return visit(Half{});
    case DType::kBFloat16:
      return visit(BFloat16{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kUInt8:
      return visit(uint8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    default:
      return visit(Bool{});
  }
}

// These dispatch on the dtype at run time, for kernels that are too rare to compile for each dtype.
template <typename To>
OPSERVE_NOINLINE To LoadAs(DType dtype, const void* data, int64_t index) {
  return VisitDType(dtype, [=](auto element) {
    return Convert<To>(static_cast<const decltype(element)*>(data)[index]);
  });
}

template <typename From>
OPSERVE_NOINLINE void StoreAs(DType dtype, void* data, int64_t index, From value) {
  VisitDType(dtype, [=](auto element) {
    static_cast<decltype(element)*>(data)[index] = Convert<decltype(element)>(value);
  });
}

// Adjacent elements that one instruction moves.
template <typename T, int kWidth>
struct alignas(sizeof(T) * kWidth < kPackBytes ? sizeof(T) * kWidth : kPackBytes) Pack {
  T at[kWidth];
};

template <int kWidth>
using FloatPack = Pack<float, kWidth>;

template <typename T>
inline constexpr int kPackWidth = PackWidth(sizeof(T));

// `element` counts elements of T, and is a multiple of kWidth.
template <typename T, int kWidth>
OPSERVE_INLINE Pack<T, kWidth> LoadPack(const void* data, int64_t element) {
  return *reinterpret_cast<const Pack<T, kWidth>*>(static_cast<const T*>(data) + element);
}

template <typename T, int kWidth>
OPSERVE_INLINE void StorePack(void* data, int64_t element, const Pack<T, kWidth>& pack) {
  *reinterpret_cast<Pack<T, kWidth>*>(static_cast<T*>(data) + element) = pack;
}

// Starts to bring an address into the cache, without waiting for it.
OPSERVE_INLINE void Prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L1 [%0];" : : "l"(__cvta_generic_to_global(address)));
#endif
}

template <typename To, typename From, int kWidth>
OPSERVE_INLINE Pack<To, kWidth> ConvertPack(const Pack<From, kWidth>& pack) {
  Pack<To, kWidth> result;
  OPSERVE_UNROLL
  for (int i = 0; i < kWidth; ++i) result.at[i] = Convert<To>(pack.at[i]);
  return result;
}

template <typename T, int kWidth>
OPSERVE_INLINE FloatPack<kWidth> LoadFloats(const void* data, int64_t element) {
  return ConvertPack<float>(LoadPack<T, kWidth>(data, element));
}

template <int kWidth, typename T>
OPSERVE_INLINE Pack<T, kWidth> Repeat(T value) {
  Pack<T, kWidth> result;
  OPSERVE_UNROLL
  for (int i = 0; i < kWidth; ++i) result.at[i] = value;
  return result;
}

template <int kWidth, typename Function>
OPSERVE_INLINE FloatPack<kWidth> Map(FloatPack<kWidth> x, const Function& function) {
  OPSERVE_UNROLL
  for (int i = 0; i < kWidth; ++i) x.at[i] = function(x.at[i]);
  return x;
}

template <int kWidth, typename Function>
OPSERVE_INLINE FloatPack<kWidth> Zip(FloatPack<kWidth> x, const FloatPack<kWidth>& y,
                                     const Function& function) {
  OPSERVE_UNROLL
  for (int i = 0; i < kWidth; ++i) x.at[i] = function(x.at[i], y.at[i]);
  return x;
}

template <int kWidth, typename Function>
OPSERVE_INLINE float FoldPack(const FloatPack<kWidth>& x, const Function& function) {
  float result = x.at[0];
  OPSERVE_UNROLL
  for (int i = 1; i < kWidth; ++i) result = function(result, x.at[i]);
  return result;
}

// The ways to combine two floats. A NaN in either is the result.
struct Sum {
  static constexpr float kIdentity = 0;
  OPSERVE_INLINE float operator()(float x, float y) const { return x + y; }
};

struct Times {
  static constexpr float kIdentity = 1;
  OPSERVE_INLINE float operator()(float x, float y) const { return x * y; }
};

struct Larger {
  static constexpr float kIdentity = -kInfinity;
  OPSERVE_INLINE float operator()(float x, float y) const { return x < y || y != y ? y : x; }
};

struct Smaller {
  static constexpr float kIdentity = kInfinity;
  OPSERVE_INLINE float operator()(float x, float y) const { return y < x || y != y ? y : x; }
};

// The rest choose an instantiation on the host. The dtype is float32, float16 or bfloat16.
template <typename Visitor>
void ForFloatType(DType dtype, const Visitor& visit) {
  if (dtype == DType::kFloat32) return visit(float{});
  if (dtype == DType::kFloat16) return visit(Half{});
  visit(BFloat16{});
}

// Calls visit with a pack of the dtype, which has one element unless `packed`.
template <typename Visitor>
void ForFloatPack(DType dtype, bool packed, const Visitor& visit) {
  ForFloatType(dtype, [&]<typename T>(T) {
    packed ? visit(Pack<T, kPackWidth<T>>{}) : visit(Pack<T, 1>{});
  });
}

// Calls visit with a value of 1, 2, 4 or 8 bytes.
template <typename Visitor>
void ForElementSize(int bytes, const Visitor& visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 4) return visit(uint32_t{});
  visit(uint64_t{});
}

// As ForElementSize, and for kPackBytes too.
template <typename Visitor>
void ForUnitSize(int bytes, const Visitor& visit) {
  bytes == kPackBytes ? visit(Pack<uint32_t, 4>{}) : ForElementSize(bytes, visit);
}

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_ELEMENT_H_
