#ifndef OPSERVE_CORE_BASE_NUMBERS_H_
#define OPSERVE_CORE_BASE_NUMBERS_H_

#include <cstdint>
#include <string>

namespace opserve {

// For a positive divisor.
template <typename T>
constexpr T CeilDiv(T value, T divisor) {
  return value / divisor + (value % divisor > 0 ? 1 : 0);
}

template <typename T>
constexpr T RoundUp(T value, T multiple) {
  return CeilDiv(value, multiple) * multiple;
}

// The shortest text that reads back as the same number.
std::string FormatNumber(double value);

// Such as "1.5 GiB".
std::string FormatBytes(uint64_t bytes);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_NUMBERS_H_
