#include "server/api/kserve/scheduling.h"

#include <algorithm>
#include <chrono>

namespace opserve::kserve {

absl::StatusOr<Scheduling> SchedulingOf(const Parameters& parameters,
                                        const inference::ModelDynamicBatching& settings) {
  // A timeout of a year is as good as none, and a far longer one would overflow the clock.
  constexpr uint64_t kNever = std::chrono::microseconds(std::chrono::years(1)).count();
  Scheduling scheduling;
  ABSL_ASSIGN_OR_RETURN(uint64_t priority, CountOf(parameters, "priority"));
  if (settings.priority_levels() > 0 && (priority == 0 || priority > settings.priority_levels())) {
    priority = settings.default_priority_level();
  }
  if (priority > 0) scheduling.priority = priority;

  const inference::ModelQueuePolicy& policy = settings.default_queue_policy();
  ABSL_ASSIGN_OR_RETURN(const uint64_t asked, CountOf(parameters, "timeout"));
  uint64_t microseconds = kNever;
  for (const uint64_t limit : {asked, policy.default_timeout_microseconds()}) {
    if (limit > 0) microseconds = std::min(microseconds, limit);
  }
  if (microseconds < kNever && policy.timeout_action() == inference::ModelQueuePolicy::REJECT) {
    scheduling.start_by =
        std::chrono::steady_clock::now() + std::chrono::microseconds(microseconds);
  }
  return scheduling;
}

}  // namespace opserve::kserve
