#include "tests/fuzz/rng.h"

#include <array>
#include <cmath>
#include <limits>

namespace opserve::fuzz {

int64_t Rng::Integer(int64_t old) {
  constexpr auto kSmall = std::to_array<int64_t>(
      {0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 32, -1, -1, -2, -3});
  constexpr auto kBits = std::to_array({6, 8, 10, 15, 16, 16, 20, 24, 31, 32, 36, 40, 44, 62, 63});
  if (OneIn(2)) return Pick(kSmall);
  // Unsigned, so that the results may wrap.
  const uint64_t base = OneIn(3) ? old : uint64_t{1} << Pick(kBits);
  const uint64_t near = OneIn(2) ? base : base + Below(3) - 1;
  return static_cast<int64_t>(OneIn(6) ? 0 - near : near);
}

double Rng::Real() {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr auto kReals = std::to_array<double>(
      {0, 0.25, 0.5, 0.999, 1, 1.5, 2, 1e-5, 1e-12, 1e-45, 5e-324, 3e38, 1e300, HUGE_VAL, kNan});
  if (OneIn(4)) return static_cast<double>(Integer());
  return OneIn(4) ? -Pick(kReals) : Pick(kReals);
}

}  // namespace opserve::fuzz
