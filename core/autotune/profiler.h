#ifndef OPSERVE_CORE_AUTOTUNE_PROFILER_H_
#define OPSERVE_CORE_AUTOTUNE_PROFILER_H_

#include <span>
#include <vector>

#include "core/autotune/cache/measurement.h"
#include "core/autotune/tactic_runner.h"
#include "core/autotune/timing_executor.h"
#include "core/base/cancellation.h"
#include "core/kernel/platform.h"

namespace opserve {

// What Profile needs apart from the problem and its candidates.
struct ProfileContext {
  const Platform& platform;
  ExecutionSite site;  // Where the candidates run.
  ExecutionSite host;  // Where the reference kernel runs.
  const Cancellation& cancellation;
  TimingExecutor* timing_executor = nullptr;  // If null, candidates run on `site.stream`.
};

// Checks each candidate against the reference kernel, then times those that agree, interleaved.
// Returns one measurement for each candidate. A candidate that fails or gives a wrong result has
// that recorded in its measurement. An error, such as a lack of memory, is no candidate's fault. If
// the device is lost, the candidate that was running gets kDeviceLost and the other measurements
// are meaningless.
absl::StatusOr<std::vector<Measurement>> Profile(const Problem& problem,
                                                 std::span<const Candidate> candidates,
                                                 const ProfileContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_PROFILER_H_
