#include "core/graph/math_mode.h"

#include <algorithm>
#include <array>

namespace opserve {
namespace {

constexpr auto kNames =
    std::to_array<std::string_view>({"", "int16", "half_weights", "int16_large", "int8"});

}  // namespace

std::string_view Name(Approximation approximation) {
  return kNames[static_cast<size_t>(approximation)];
}

std::optional<Approximation> ParseApproximation(std::string_view name) {
  const auto* const found = std::find(kNames.begin() + 1, kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Approximation>(found - kNames.begin());
}

}  // namespace opserve
