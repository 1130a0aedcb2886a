#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_PEAK_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_PEAK_H_

#include <span>

#include "core/base/cancellation.h"
#include "core/autotune/bench/repetition.h"
#include "core/kernel/platform.h"
#include "core/autotune/test_bench.h"

namespace opserve::bench {

// What a device can do at best, measured now. The host runs loops made for the purpose. Another
// device runs its own kernels, on the problems that suit it most. 0 where there is no such means.

struct PeakContext {
  const Platform& platform;
  Site site;
  const Cancellation& cancellation;
};

absl::StatusOr<double> PeakFlopsPerSecond(DType dtype, bool tf32, const PeakContext& context);

// Of a copy that reads and writes `bytes` in all, and so meets the same caches.
absl::StatusOr<double> PeakBytesPerSecond(double bytes, const Repetition& repetition,
                                          double limit_seconds, const PeakContext& context);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_PEAK_H_
