#ifndef OPSERVE_CORE_RUNTIME_CACHED_PLAN_H_
#define OPSERVE_CORE_RUNTIME_CACHED_PLAN_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/autotune/backlog.h"
#include "core/compiler/compiled_graph.h"
#include "core/compiler/model.h"
#include "core/compiler/plan.h"

namespace opserve {

struct JoinableSteps;

// The options of a request that affect its plans.
struct PlanOptions {
  Device* device;
  Backend backend;
  bool reference;
  bool tuned;
  Precision precision;
  bool deterministic;
  std::shared_ptr<const Rounding> rounding;  // Null for none.
};

// Names a plan. The text starts with the model's handle. The first part of it says what is
// compiled: the segment, the options, and the inputs' dtypes and ranks. The rest holds the sizes.
struct PlanKey {
  std::string_view segment() const { return std::string_view(text).substr(0, segment_length); }

  std::string text;
  size_t segment_length = 0;
};

// Everything needed to tune a plan or to bind it, or to do either again.
struct PlanRecipe {
  PlanKey key;
  std::weak_ptr<const Model> owner;  // The outermost model.
  std::shared_ptr<ModelStats> stats;
  PlanOptions options;
  std::shared_ptr<const CompiledGraph> graph;
  uint64_t rules_generation = 0;  // Of the rules under which `graph` was compiled.
  Sizes sizes;
};

// A plan, with what is needed to tell whether it is out of date. Thread-safe once it is in the
// cache, because only its mutable members change.
struct CachedPlan {
  // Whether tuning could still improve it.
  bool provisional() const { return incomplete || partial; }

  // Found when first asked for, since a plan that never waits is never batched.
  const JoinableSteps& joinable() const;

  PlanRecipe recipe;
  Plan plan;
  std::string fingerprint;
  // The autotune lookups that a run counts. They differ because the first request may have had to
  // measure, and later ones find the results in the cache.
  Lookups first_lookups;
  Lookups later_lookups;

  bool incomplete = false;       // Some problem has yet to be measured.
  bool partial = false;          // See CacheLookup::partial.
  bool short_of_memory = false;  // A measurement was skipped for lack of memory.
  bool untimed = false;          // See CacheLookup::untimed.
  bool unverified = false;  // Some tactic has not been checked on the very problem that it runs.
  std::vector<EntryId> entries;  // The cache entries that were looked up.
  // Holding these keeps the problems that wait for background tuning in the backlog.
  std::vector<std::shared_ptr<Backlog::Item>> pending;
  size_t pending_bytes = 0;  // The most memory that measuring any one of them needs.

  // Background tuning leaves the plan alone until it, or one of those problems, has run this often.
  uint64_t min_runs = 0;

  // The measured time of one run, with the default tactics and with its own.
  mutable std::atomic<double> seconds_before = 0;
  mutable std::atomic<double> seconds_after = 0;
  // These are counted only under background tuning.
  mutable std::atomic<uint64_t> runs = 0;
  mutable std::atomic<double> served_seconds = 0;
  mutable std::atomic<double> checked_at = 0;  // Its `served_seconds` when it was last checked.

  uint64_t failures = 0;  // How many tactics had failed verification when it was bound.
  // The latest generation of the autotune cache that the plan is known to agree with.
  mutable std::atomic<uint64_t> cache_generation = 0;
  // Whether a request has run it. A warm-up does not count.
  mutable std::atomic<bool> has_run = false;
  mutable std::mutex mutex;  // For the next field.
  mutable std::shared_ptr<const JoinableSteps> found_joinable;
};

using PlanPtr = std::shared_ptr<const CachedPlan>;

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_CACHED_PLAN_H_
