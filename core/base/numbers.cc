#include "core/base/numbers.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"

namespace opserve {

std::string FormatNumber(double value) {
  std::array<char, 32> text{};
  // A float attribute reads as it was typed: 0.2, not 0.20000000298023224.
  const bool is_float = std::abs(value) <= std::numeric_limits<float>::max() &&
                        static_cast<double>(static_cast<float>(value)) == value;
  const auto written = is_float ? std::to_chars(text.begin(), text.end(), static_cast<float>(value))
                                : std::to_chars(text.begin(), text.end(), value);
  return {text.data(), written.ptr};
}

std::string FormatBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return absl::StrFormat("%.4g %s", value, kUnits[unit]);
}

}  // namespace opserve
