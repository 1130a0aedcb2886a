#include "core/tensor/dtype.h"

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

namespace opserve {
namespace {

struct Traits {
  std::string_view name;
  size_t size;
  int64_t paddle_number;
};

// In the order of DType.
constexpr std::array<Traits, kAllDTypes.size()> kTraits = {{
    {"float32", 4, 5},
    {"float64", 8, 6},
    {"float16", 2, 4},
    {"bfloat16", 2, 22},
    {"int8", 1, 21},
    {"uint8", 1, 20},
    {"int16", 2, 1},
    {"int32", 4, 2},
    {"int64", 8, 3},
    {"uint16", 2, 36},
    {"uint32", 4, 37},
    {"uint64", 8, 38},
    {"bool", 1, 0},
}};

const Traits& TraitsOf(DType dtype) { return kTraits[static_cast<size_t>(dtype)]; }

class BFloat16 {
 public:
  explicit BFloat16(double value) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(value));
    // Rounds to nearest, ties to even.
    bits_ = std::isnan(value) ? 0x7FC0 : (wide + 0x7FFF + ((wide >> 16) & 1)) >> 16;
  }
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_;
};

// A client may send any byte as a bool, which C++'s own type does not allow.
class Bool {
 public:
  explicit Bool(double value) : byte_(value != 0 ? 1 : 0) {}
  explicit operator double() const { return byte_ != 0 ? 1 : 0; }

 private:
  uint8_t byte_;
};

template <typename Visitor>
auto Visit(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::kFloat32:
      return visitor(std::type_identity<float>());
    case DType::kFloat64:
      return visitor(std::type_identity<double>());
    case DType::kFloat16:
      return visitor(std::type_identity<_Float16>());
    case DType::kBFloat16:
      return visitor(std::type_identity<BFloat16>());
    case DType::kInt8:
      return visitor(std::type_identity<int8_t>());
    case DType::kUInt8:
      return visitor(std::type_identity<uint8_t>());
    case DType::kInt16:
      return visitor(std::type_identity<int16_t>());
    case DType::kInt32:
      return visitor(std::type_identity<int32_t>());
    case DType::kInt64:
      return visitor(std::type_identity<int64_t>());
    case DType::kUInt16:
      return visitor(std::type_identity<uint16_t>());
    case DType::kUInt32:
      return visitor(std::type_identity<uint32_t>());
    case DType::kUInt64:
      return visitor(std::type_identity<uint64_t>());
    case DType::kBool:
      break;
  }
  return visitor(std::type_identity<Bool>());
}

template <typename T>
T Saturate(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<T>(value);
}

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    return Saturate<To>(static_cast<double>(value));
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

template <typename To>
To Load(DType dtype, const void* data, int64_t index) {
  return Visit(dtype, [&]<typename T>(std::type_identity<T>) {
    return Convert<To>(static_cast<const T*>(data)[index]);
  });
}

template <typename From>
void Store(DType dtype, void* data, int64_t index, From value) {
  Visit(dtype, [&]<typename T>(std::type_identity<T>) {
    static_cast<T*>(data)[index] = Convert<T>(value);
  });
}

}  // namespace

std::string_view Name(DType dtype) { return TraitsOf(dtype).name; }
size_t SizeOf(DType dtype) { return TraitsOf(dtype).size; }
int64_t PaddleNumber(DType dtype) { return TraitsOf(dtype).paddle_number; }

std::optional<DType> DTypeFromName(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (Name(dtype) == name) return dtype;
  }
  return std::nullopt;
}

std::optional<DType> DTypeFromPaddle(int64_t number) {
  for (const DType dtype : kAllDTypes) {
    if (PaddleNumber(dtype) == number) return dtype;
  }
  return std::nullopt;
}

double LoadFloat(DType dtype, const void* data, int64_t index) {
  return Load<double>(dtype, data, index);
}
int64_t LoadInt(DType dtype, const void* data, int64_t index) {
  return Load<int64_t>(dtype, data, index);
}
std::string IntegerText(DType dtype, const void* data, int64_t index) {
  const int64_t value = LoadInt(dtype, data, index);
  return IsUnsigned(dtype) ? std::to_string(static_cast<uint64_t>(value)) : std::to_string(value);
}
void StoreFloat(DType dtype, void* data, int64_t index, double value) {
  Store(dtype, data, index, value);
}
void StoreInt(DType dtype, void* data, int64_t index, int64_t value) {
  Store(dtype, data, index, value);
}

}  // namespace opserve
