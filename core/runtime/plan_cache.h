#ifndef OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_
#define OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/runtime/cached_plan.h"

namespace opserve {

// A snapshot of the plan cache's size and counters.
struct PlanStats {
  size_t entries = 0;
  size_t bytes = 0;     // With the compiled graphs, and the folded and packed weights.
  uint64_t hits = 0;    // Runs of a segment that found its plan ready.
  uint64_t misses = 0;  // Plans that a request or a warm start has built.
  uint64_t swaps = 0;   // Plans that background tuning has replaced.
  uint64_t evictions = 0;
  size_t spilled_bytes = 0;  // See Spill.
};

// The plans of all models. A plan owns its compiled graph and its packed weights, and shares them
// with the model's other plans, so those stay until the memory is needed. Plans themselves are
// cheap to bind again, and a model that meets many shapes keeps only the most recently used. A plan
// that is evicted stays alive for the runs that hold it. Thread-safe.
class PlanCache {
 public:
  using Predicate = absl::FunctionRef<bool(const CachedPlan&)>;

  // Says which plan a caller needs, and how to build it.
  struct Query {
    const std::string& key;
    // Callers with the same name here build one after another.
    std::string_view turn;
    // Whether `build` may measure. A caller waits only for a build of the same kind, because a
    // measurement needs workers, and a worker that waited for one could deadlock.
    bool measures;
    // Whether a cached plan is still good. It is called with the cache locked.
    Predicate is_usable;
    // It is given the cached plan that was not usable, or null.
    absl::FunctionRef<absl::StatusOr<PlanPtr>(const PlanPtr&)> build;
    // Called every few milliseconds while another caller builds the plan. An error ends the wait.
    absl::FunctionRef<absl::Status()> keep_waiting;
  };

  // A model's plans and compiled graphs may take `model_bytes`, not counting weights. Beyond that
  // it keeps only `model_plans` of them.
  explicit PlanCache(size_t model_bytes, size_t model_plans = 64)
      : model_bytes_(model_bytes), model_plans_(model_plans) {}

  // Returns null unless the cached plan is usable.
  PlanPtr Find(const std::string& key, Predicate is_usable);

  // Returns the cached plan if it is usable, and otherwise builds and caches one. Concurrent
  // callers share one build. A failure is not cached: the next caller in line builds again.
  absl::StatusOr<PlanPtr> FindOrBuild(const Query& query);

  // Replaces the provisional plan that has the key of `better`. Returns false if there is none.
  bool ReplaceProvisional(const PlanPtr& better);

  void EraseByPrefix(std::string_view key_prefix);
  void EraseIf(Predicate matches);

  // Evicts the least recently used plan, to free memory. Returns false if there is none.
  bool EvictOldest();

  // Those of the models that have plans.
  std::vector<std::shared_ptr<WeightPool>> WeightPools() const;

  PlanStats stats() const;

 private:
  static constexpr size_t kMinSweptModels = 16;

  struct Entry;
  using Order = std::list<Entry*>;  // The least recently used is first.

  struct ModelPlans {
    Order order;
    size_t bytes = 0;
    absl::flat_hash_map<const CompiledGraph*, size_t> plan_counts;
  };

  struct Entry {
    PlanPtr plan;
    ModelPlans* model;
    Order::iterator among_all;
    Order::iterator within_model;
  };

  // These require `mutex_`. Destroying a plan can take long, so they hand the ones that they remove
  // to the caller, which drops them after unlocking.
  PlanPtr Use(std::string_view key);
  void Put(const PlanPtr& plan, std::vector<PlanPtr>& removed);
  PlanPtr Erase(Entry& entry);
  void EraseOrphans(std::vector<PlanPtr>& removed);

  const size_t model_bytes_;
  const size_t model_plans_;
  mutable std::mutex mutex_;
  absl::node_hash_map<std::string_view, Entry> entries_;  // The keys point into the plans.
  absl::node_hash_map<const ModelStats*, ModelPlans> models_;
  Order order_;
  size_t next_sweep_ = kMinSweptModels;
  std::condition_variable build_ended_;
  absl::flat_hash_set<std::pair<std::string, bool>> building_;
  PlanStats stats_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_
