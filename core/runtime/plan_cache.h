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
#include "core/runtime/plan_stats.h"

namespace opserve {

// All of a request that decides its plans, but for its model and feeds.
struct PlanOptions {
  Device* device;
  Backend backend;
  bool reference;
  bool tuned;
  Precision precision;
  bool deterministic;
};

// What a plan is built from.
struct PlanRecipe {
  std::weak_ptr<const Model> owner;  // The model, or the one that it is a body of.
  const Model* model;
  const Segment* segment;
  std::vector<TypedValue> inputs;
  PlanOptions options;
  size_t max_output_bytes;
};

// A plan, with what is needed to tell when a better one can be had.
struct ReadyPlan {
  // Whether it runs tactics whose measurements are still to come.
  bool provisional() const { return !notes.awaited.empty(); }

  std::string key;
  Plan plan;
  std::string fingerprint;
  TuningNotes notes;
  std::optional<PlanRecipe> recipe;  // Of a provisional plan.
  uint64_t rules_generation = 0;
  uint64_t failures = 0;                               // Those of TuningCommons.
  mutable std::atomic<uint64_t> cache_generation = 0;  // The last that it is known to agree with.
  mutable std::atomic<bool> has_run = false;           // For a request.
};

// Ready plans, bounded in bytes. A run keeps the plan that it found. Thread-safe.
class PlanCache {
 public:
  using Shared = std::shared_ptr<const ReadyPlan>;

  struct Want {
    const std::string& key;
    // Those who may measure wait for each other, and so do those who may not. A worker must never
    // wait for a measurement, which needs workers.
    bool measures;
    absl::FunctionRef<bool(const ReadyPlan&)> will_do;
    absl::FunctionRef<absl::StatusOr<Shared>()> build;
    absl::FunctionRef<absl::Status()> may_wait;
  };

  explicit PlanCache(size_t capacity_bytes) : plans_(capacity_bytes) {}

  // Builds a plan once, however many requests want it.
  absl::StatusOr<Shared> FindOrBuild(const Want& want);

  // Puts `better` in the place of its key's provisional plan, and returns false if there is none.
  bool Swap(const Shared& better);

  void Drop(const std::string& key_prefix);
  bool EvictOldest() { return plans_.EvictOldest(); }

  PlanStats stats() const;

 private:
  void Put(const Shared& plan, const ReadyPlan* old);

  LruCache<const ReadyPlan> plans_;
  mutable std::mutex mutex_;
  std::condition_variable build_ended_;
  absl::flat_hash_set<std::pair<std::string, bool>> building_;
  PlanStats stats_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLAN_CACHE_H_
