#include "core/runtime/plan_cache.h"

#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace opserve {

absl::StatusOr<PlanCache::Found> PlanCache::FindOrBuild(
    const std::string& key, absl::FunctionRef<absl::StatusOr<Plan>()> build,
    const Cancellation& cancellation) {
  for (std::unique_lock lock(mutex_);;) {
    if (std::shared_ptr<const Plan> plan = plans_.Find(key)) return Found{std::move(plan), false};
    if (building_.insert(key).second) break;
    build_ended_.wait_for(lock, std::chrono::milliseconds(20));
    ABSL_RETURN_IF_ERROR(cancellation.Check());
  }
  const absl::Cleanup end_build = [&] {
    const std::scoped_lock lock(mutex_);
    building_.erase(key);
    build_ended_.notify_all();
  };
  ABSL_ASSIGN_OR_RETURN(Plan built, build());
  auto plan = std::make_shared<const Plan>(std::move(built));
  plans_.Insert(key, plan, plan->bytes);
  return Found{std::move(plan), true};
}

}  // namespace opserve
