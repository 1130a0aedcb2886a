#include "core/autotune/selector.h"

#include <algorithm>

namespace opserve {

void Summarize(std::vector<double> samples, Measurement& measurement) {
  std::ranges::sort(samples);
  // Noise only ever adds time, so every position rounds down.
  const size_t last = samples.size() - 1;
  measurement.seconds = samples[last / 2];
  measurement.spread = samples[last * 3 / 4] - samples[last / 4];
}

std::optional<size_t> PickTactic(std::span<const Measurement> measurements) {
  constexpr double kLeastGain = 0.02;
  const auto standard = std::ranges::find_if(measurements, &Measurement::usable);
  if (standard == measurements.end()) return std::nullopt;
  auto fastest = standard;
  for (auto other = standard; other != measurements.end(); ++other) {
    if (other->usable() && other->seconds < fastest->seconds) fastest = other;
  }
  const double noise =
      std::max(kLeastGain * standard->seconds, (standard->spread + fastest->spread) / 2);
  return (standard->seconds - fastest->seconds > noise ? fastest : standard) - measurements.begin();
}

}  // namespace opserve
