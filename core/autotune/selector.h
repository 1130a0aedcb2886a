#ifndef OPSERVE_CORE_AUTOTUNE_SELECTOR_H_
#define OPSERVE_CORE_AUTOTUNE_SELECTOR_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/autotune/cache/measurement.h"

// Turns timings into a choice of tactic. These functions have no state and run no kernels.

namespace opserve {

// Sets `seconds` to the median of the samples and `spread` to their interquartile range. There must
// be at least one sample.
void Summarize(std::vector<double> samples, Measurement& measurement);

// Returns the index of the winner, or nothing if no tactic is usable. The first usable tactic is
// the default. It wins unless the fastest beats it by more than 2% and by more than their mean
// spread, so that noise does not change the choice.
std::optional<size_t> PickTactic(std::span<const Measurement> measurements);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SELECTOR_H_
