#ifndef OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_
#define OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/base/lru_cache.h"
#include "core/compiler/model.h"
#include "core/compiler/plan.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// The options of a request that affect its plans.
struct PlanOptions {
  Device* device;
  Backend backend;
  bool reference;
  bool tuned;
  Precision precision;
  bool deterministic;
};

// Everything needed to build a plan, or to build it again after tuning.
struct PlanRecipe {
  std::weak_ptr<const Model> owner;  // `model` itself, or the outermost model if `model` is a body.
  const Model* model;
  const Segment* segment;
  std::vector<TypedValue> inputs;
  PlanOptions options;
  size_t max_output_bytes;
};

// A plan, with what is needed to tell whether it is out of date. Thread-safe once it is in the
// cache, because only its atomic members change.
struct CachedPlan {
  // Whether some of its tactics are estimates that wait for background tuning.
  bool provisional() const { return !dependencies.pending.empty(); }

  std::string key;
  Plan plan;
  std::string fingerprint;
  TuningDependencies dependencies;
  std::optional<PlanRecipe> recipe;  // Set only for a provisional plan.
  uint64_t rules_generation = 0;
  uint64_t failures = 0;  // How many tactics had failed verification when it was built.
  // The latest generation of the autotune cache that the plan is known to agree with.
  mutable std::atomic<uint64_t> cache_generation = 0;
  // Whether a request has run it. A warm-up does not count.
  mutable std::atomic<bool> has_run = false;
};

using PlanPtr = std::shared_ptr<const CachedPlan>;

// A snapshot of the plan cache's size and counters.
struct PlanStats {
  size_t entries = 0;
  size_t bytes = 0;
  uint64_t hits = 0;    // Runs of a segment that found its plan ready.
  uint64_t misses = 0;  // Plans that a request or a warm start has built.
  uint64_t swaps = 0;   // Plans that background tuning has replaced.
  uint64_t evictions = 0;
};

// A least-recently-used cache of plans, bounded in bytes and by --max-plans. A plan that is evicted
// stays alive for the runs that hold it. Thread-safe.
class PlanCache {
 public:
  // Says which plan a caller needs, and how to build it.
  struct Query {
    const std::string& key;
    // Whether `build` may measure. A caller waits only for a build of the same kind, because a
    // measurement needs workers, and a worker that waited for one could deadlock.
    bool measures;
    // Whether a cached plan is still good. It is called with the cache locked.
    absl::FunctionRef<bool(const CachedPlan&)> is_usable;
    absl::FunctionRef<absl::StatusOr<PlanPtr>()> build;
    // Called every few milliseconds while another caller builds the plan. An error ends the wait.
    absl::FunctionRef<absl::Status()> keep_waiting;
  };

  explicit PlanCache(size_t capacity_bytes) : plans_(capacity_bytes) {}

  // Returns the cached plan if it is usable, and otherwise builds and caches one. Concurrent
  // callers share one build. A failure is not cached: the next caller in line builds again.
  absl::StatusOr<PlanPtr> FindOrBuild(const Query& query);

  // Replaces the provisional plan that has the key of `better`. Returns false if there is none.
  bool ReplaceProvisional(const PlanPtr& better);

  void EraseByPrefix(const std::string& key_prefix);
  bool EvictOldest() { return plans_.EvictOldest(); }

  PlanStats stats() const;

 private:
  void Put(const PlanPtr& plan, const CachedPlan* old);

  LruCache<const CachedPlan> plans_;
  mutable std::mutex mutex_;
  std::condition_variable build_ended_;
  absl::flat_hash_set<std::pair<std::string, bool>> building_;
  PlanStats stats_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_
