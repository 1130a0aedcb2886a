#ifndef OPSERVE_CORE_AUTOTUNE_TIMING_EXECUTOR_H_
#define OPSERVE_CORE_AUTOTUNE_TIMING_EXECUTOR_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "core/kernel/device.h"

namespace opserve {

// Runs timed work on the threads and streams that serve requests, one short run at a time, so that
// kernels are measured where they will later run. An instance belongs to the one thread that tunes.
class TimingExecutor {
 public:
  virtual ~TimingExecutor() = default;

  // Waits for a free worker, then calls `time` with a stream of `device`, possibly on another
  // thread. Returns what `time` returned. A call that is expected to keep requests waiting for
  // long may be left out, and then counts as disturbed.
  virtual absl::StatusOr<double> Time(const Device& device, double expected_seconds,
                                      absl::FunctionRef<absl::StatusOr<double>(Stream&)> time) = 0;

  // Calls `sample`, which must call Time once, and repeats it if other work disturbed the timing.
  // Returns nothing if no try gave a time that can be trusted.
  virtual absl::StatusOr<std::optional<double>> RetryIfDisturbed(
      absl::FunctionRef<absl::StatusOr<double>()> sample) = 0;

  // The total duration of the runs so far, not counting the waits for a worker.
  virtual double busy_seconds() const = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TIMING_EXECUTOR_H_
