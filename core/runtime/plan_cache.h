#ifndef OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_
#define OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/base/cancellation.h"
#include "core/base/lru_cache.h"
#include "core/runtime/plan.h"

namespace opserve {

// Ready plans, bounded in bytes. Each is built once, however many requests want it. Thread-safe.
class PlanCache {
 public:
  struct Found {
    std::shared_ptr<const Plan> plan;
    bool built;  // By this call.
  };

  explicit PlanCache(size_t capacity_bytes) : plans_(capacity_bytes) {}

  absl::StatusOr<Found> FindOrBuild(const std::string& key,
                                    absl::FunctionRef<absl::StatusOr<Plan>()> build,
                                    const Cancellation& cancellation);

  LruCache<const Plan>& plans() { return plans_; }
  const LruCache<const Plan>& plans() const { return plans_; }

 private:
  LruCache<const Plan> plans_;
  std::mutex mutex_;
  std::condition_variable build_ended_;
  absl::flat_hash_set<std::string> building_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_
