#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_REPETITION_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_REPETITION_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/base/cancellation.h"
#include "core/base/status.h"

namespace opserve::bench {

// Bounds the memory that the samples take.
inline constexpr int64_t kMaxRepeats = 10'000'000;

// How often to time something.
struct Repetition {
  int64_t fixed = 0;  // The exact count. If 0, timing goes on until both minimums below are met.
  int64_t least = 5;
  double seconds = 0.2;
};

struct Samples {
  int64_t count = 0;
  double min_seconds = 0;
  double median_seconds = 0;
};

// Calls `time` once to warm up, then as `repetition` says. After `limit_seconds` it stops early,
// with the samples that it has.
absl::StatusOr<Samples> Repeat(const Repetition& repetition, double limit_seconds,
                               const Cancellation& cancellation,
                               absl::FunctionRef<absl::StatusOr<double>()> time);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_REPETITION_H_
