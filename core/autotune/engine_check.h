#ifndef OPSERVE_CORE_AUTOTUNE_ENGINE_CHECK_H_
#define OPSERVE_CORE_AUTOTUNE_ENGINE_CHECK_H_

#include "core/autotune/profiler.h"
#include "core/autotune/verdicts.h"

namespace opserve {

// Runs a library's tactic on test data, and compares it with the reference kernel. Returns whether
// it agrees. If not, it is excluded from the problem. Its engine gets a verdict unless it has one,
// or the library has only refused this problem. An error, such as a lack of memory, is not the
// tactic's fault.
absl::StatusOr<bool> CheckEngine(const Problem& problem, const Candidate& candidate,
                                 const ProfileContext& context, Verdicts& verdicts);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_ENGINE_CHECK_H_
