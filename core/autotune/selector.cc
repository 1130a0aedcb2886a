#include "core/autotune/selector.h"

#include <algorithm>

namespace opserve {

void Summarize(std::vector<double> samples, Measurement& measurement) {
  std::ranges::sort(samples);
  // Noise only adds time, so the index of each quantile is rounded down.
  const size_t last = samples.size() - 1;
  measurement.seconds = samples[last / 2];
  measurement.spread = samples[last * 3 / 4] - samples[last / 4];
}

std::optional<size_t> PickTactic(std::span<const Measurement> measurements) {
  constexpr double kMinGain = 0.02;
  const auto baseline = std::ranges::find_if(measurements, &Measurement::usable);
  if (baseline == measurements.end()) return std::nullopt;
  auto fastest = baseline;
  for (auto other = baseline; other != measurements.end(); ++other) {
    if (other->usable() && other->seconds < fastest->seconds) fastest = other;
  }
  const double noise =
      std::max(kMinGain * baseline->seconds, (baseline->spread + fastest->spread) / 2);
  return (baseline->seconds - fastest->seconds > noise ? fastest : baseline) - measurements.begin();
}

}  // namespace opserve
