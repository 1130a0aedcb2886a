#include "core/runtime/plan_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/base/limits.h"

namespace opserve {

absl::StatusOr<PlanCache::Shared> PlanCache::FindOrBuild(const Want& want) {
  // Held until the end, so that the new plan finds its packed weights.
  Shared outdated;
  for (std::unique_lock lock(mutex_);;) {
    outdated = plans_.Find(want.key);
    if (outdated != nullptr && want.will_do(*outdated)) {
      ++stats_.hits;
      return outdated;
    }
    if (building_.emplace(want.key, want.measures).second) break;
    build_ended_.wait_for(lock, std::chrono::milliseconds(20));
    lock.unlock();
    ABSL_RETURN_IF_ERROR(want.may_wait());
    lock.lock();
  }
  const absl::Cleanup end_build = [&] {
    const std::scoped_lock lock(mutex_);
    building_.erase(std::pair(want.key, want.measures));
    build_ended_.notify_all();
  };
  ABSL_ASSIGN_OR_RETURN(Shared built, want.build());
  const std::scoped_lock lock(mutex_);
  ++stats_.misses;
  const Shared rival = plans_.Find(want.key);
  const bool outdone = built->provisional() && rival != nullptr && rival != outdated &&
                       !rival->provisional() && want.will_do(*rival);
  if (!outdone) Put(built, rival.get());
  return built;
}

bool PlanCache::Swap(const Shared& better) {
  Shared old;
  const std::scoped_lock lock(mutex_);
  old = plans_.Find(better->key);
  if (old == nullptr || !old->provisional()) return false;
  Put(better, old.get());
  ++stats_.swaps;
  return true;
}

void PlanCache::Put(const Shared& plan, const ReadyPlan* old) {
  // Weights that two plans share count toward the one that made them, so a successor inherits them.
  plans_.Insert(plan->key, plan, std::max(plan->plan.bytes, old == nullptr ? 0 : old->plan.bytes));
  if (plans_.stats().entries > GetLimits().plans) plans_.EvictOldest();
}

void PlanCache::Drop(const std::string& key_prefix) {
  const std::scoped_lock lock(mutex_);
  plans_.EraseWithPrefix(key_prefix);
}

PlanStats PlanCache::stats() const {
  const std::scoped_lock lock(mutex_);
  const LruCache<const ReadyPlan>::Stats held = plans_.stats();
  PlanStats stats = stats_;
  stats.entries = held.entries;
  stats.bytes = held.bytes;
  stats.evictions = held.evictions;
  return stats;
}

}  // namespace opserve
