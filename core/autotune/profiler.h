#ifndef OPSERVE_CORE_AUTOTUNE_PROFILER_H_
#define OPSERVE_CORE_AUTOTUNE_PROFILER_H_

#include <span>
#include <vector>

#include "core/base/cancellation.h"
#include "core/kernel/platform.h"
#include "core/autotune/lender.h"
#include "core/autotune/cache/measurement.h"
#include "core/autotune/test_bench.h"

namespace opserve {

struct ProfileContext {
  const Platform& platform;
  Site site;  // Where the candidates run.
  Site host;  // Where the reference does.
  const Cancellation& cancellation;
  Lender* lender = nullptr;  // If set, the candidates run in its turns.
};

// Checks each candidate against the reference kernel, then times those that agree, interleaved.
// A candidate's own fault goes into its measurement. An error, such as a lack of memory, says
// nothing about the candidates.
absl::StatusOr<std::vector<Measurement>> Profile(const Problem& problem,
                                                 std::span<const Candidate> candidates,
                                                 const ProfileContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_PROFILER_H_
