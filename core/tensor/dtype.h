#ifndef OPSERVE_CORE_TENSOR_DTYPE_H_
#define OPSERVE_CORE_TENSOR_DTYPE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace opserve {

enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt8,
  kUInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt16,
  kUInt32,
  kUInt64,
  kBool,
};

inline constexpr std::array kAllDTypes = {
    DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16, DType::kInt8,
    DType::kUInt8,   DType::kInt16,   DType::kInt32,   DType::kInt64,    DType::kUInt16,
    DType::kUInt32,  DType::kUInt64,  DType::kBool};
inline constexpr std::span<const DType> kFloatDTypes = std::span(kAllDTypes).first(4);
inline constexpr std::span<const DType> kNumberDTypes = std::span(kAllDTypes).first(12);

constexpr bool IsFloat(DType dtype) { return dtype <= DType::kBFloat16; }
constexpr bool IsWideUnsigned(DType dtype) {
  return dtype >= DType::kUInt16 && dtype <= DType::kUInt64;
}
constexpr bool IsUnsigned(DType dtype) { return dtype == DType::kUInt8 || IsWideUnsigned(dtype); }

// NumPy's name, such as "float32".
std::string_view Name(DType dtype);
std::optional<DType> DTypeFromName(std::string_view name);

// Paddle's VarType numbers, which files and `dtype` attributes use.
std::optional<DType> DTypeFromPaddle(int64_t number);
int64_t PaddleNumber(DType dtype);

size_t SizeOf(DType dtype);

// Read or write one element of any dtype. A float becomes an integer by truncation and saturates,
// with NaN as 0. An integer that does not fit a narrower one wraps, as a large uint64 does in
// int64.
double LoadFloat(DType dtype, const void* data, int64_t index);
int64_t LoadInt(DType dtype, const void* data, int64_t index);
void StoreFloat(DType dtype, void* data, int64_t index, double value);
void StoreInt(DType dtype, void* data, int64_t index, int64_t value);

// The exact digits of an element that is no float.
std::string IntegerText(DType dtype, const void* data, int64_t index);

// Maps what LoadInt gives to a number that orders as the element does, and back.
constexpr int64_t InOrder(DType dtype, int64_t value) {
  return dtype == DType::kUInt64 ? value ^ INT64_MIN : value;
}

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_DTYPE_H_
