#ifndef OPSERVE_CORE_AUTOTUNE_SELECTOR_H_
#define OPSERVE_CORE_AUTOTUNE_SELECTOR_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/autotune/cache/measurement.h"

// The pure part of tuning: from timings to a winner.

namespace opserve {

// Sets `seconds` and `spread` from at least one sample.
void Summarize(std::vector<double> samples, Measurement& measurement);

// The first usable tactic is the default, and wins unless the fastest beats it by more than the
// noise. Nothing if none is usable.
std::optional<size_t> PickTactic(std::span<const Measurement> measurements);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SELECTOR_H_
