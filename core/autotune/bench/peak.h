#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_PEAK_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_PEAK_H_

#include "core/autotune/bench/repetition.h"
#include "core/autotune/tactic_runner.h"
#include "core/base/cancellation.h"
#include "core/kernel/platform.h"

namespace opserve::bench {

// Measures a device's peak rates. The host runs loops written for the purpose. Any other device
// runs its own kernels on the problems that suit it best. The result is 0 where neither is
// possible.

struct PeakContext {
  const Platform& platform;
  ExecutionSite site;
  const Cancellation& cancellation;
};

absl::StatusOr<double> PeakFlopsPerSecond(DType dtype, bool tf32, const PeakContext& context);

// Times a copy that reads and writes `bytes` in all, so that it fits the same caches as the case.
absl::StatusOr<double> PeakBytesPerSecond(double bytes, const Repetition& repetition,
                                          double limit_seconds, const PeakContext& context);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_PEAK_H_
