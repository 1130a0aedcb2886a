#include "core/runtime/plan_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/base/limits.h"

namespace opserve {

absl::StatusOr<PlanPtr> PlanCache::FindOrBuild(const Query& query) {
  // The outdated plan stays alive during the build, so that the new one reuses its packed weights.
  PlanPtr outdated;
  for (std::unique_lock lock(mutex_);;) {
    outdated = plans_.Find(query.key);
    if (outdated != nullptr && query.is_usable(*outdated)) {
      ++stats_.hits;
      return outdated;
    }
    if (building_.emplace(query.key, query.measures).second) break;
    build_ended_.wait_for(lock, std::chrono::milliseconds(20));
    lock.unlock();
    ABSL_RETURN_IF_ERROR(query.keep_waiting());
    lock.lock();
  }
  const absl::Cleanup end_build = [&] {
    const std::scoped_lock lock(mutex_);
    building_.erase(std::pair(query.key, query.measures));
    build_ended_.notify_all();
  };
  ABSL_ASSIGN_OR_RETURN(PlanPtr built, query.build());
  const std::scoped_lock lock(mutex_);
  ++stats_.misses;
  // A tuned plan may have arrived during the build. A provisional one must not replace it.
  const PlanPtr current = plans_.Find(query.key);
  const bool superseded = built->provisional() && current != nullptr && current != outdated &&
                          !current->provisional() && query.is_usable(*current);
  if (!superseded) Put(built, current.get());
  return built;
}

bool PlanCache::ReplaceProvisional(const PlanPtr& better) {
  PlanPtr old;
  const std::scoped_lock lock(mutex_);
  old = plans_.Find(better->key);
  if (old == nullptr || !old->provisional()) return false;
  Put(better, old.get());
  ++stats_.swaps;
  return true;
}

void PlanCache::Put(const PlanPtr& plan, const CachedPlan* old) {
  // Packed weights count toward the plan that first packed them. A replacement shares them without
  // counting them, so it keeps the size of the plan that it replaces.
  plans_.Insert(plan->key, plan, std::max(plan->plan.bytes, old == nullptr ? 0 : old->plan.bytes));
  if (plans_.stats().entries > GetLimits().plans) plans_.EvictOldest();
}

void PlanCache::EraseByPrefix(const std::string& key_prefix) {
  const std::scoped_lock lock(mutex_);
  plans_.EraseWithPrefix(key_prefix);
}

PlanStats PlanCache::stats() const {
  const std::scoped_lock lock(mutex_);
  const LruCache<const CachedPlan>::Stats held = plans_.stats();
  PlanStats stats = stats_;
  stats.entries = held.entries;
  stats.bytes = held.bytes;
  stats.evictions = held.evictions;
  return stats;
}

}  // namespace opserve
