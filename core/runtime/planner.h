#ifndef OPSERVE_CORE_RUNTIME_PLANNER_H_
#define OPSERVE_CORE_RUNTIME_PLANNER_H_

#include <string>

#include "core/compiler/candidate_set.h"
#include "core/compiler/compiler.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/time_slicer.h"

namespace opserve {

class ActiveRules;

// The resources of the thread that builds a plan, and its policy for missing measurements. Only
// that thread may use it.
struct PlanningContext {
  Worker& worker;
  const Cancellation& cancellation;
  Progress& progress;
  Tuner::Options tuning;
  TimeSlicer* slicer = nullptr;  // Null if the thread is one of the pool's workers.
};

// Compiles plans with the current rules and measurements, and tells when a change in either has
// made a plan out of date. Thread-safe.
class Planner {
 public:
  Planner(const Platform& platform, TuningCache& cache, const ActiveRules& rules)
      : platform_(platform),
        rules_(rules),
        tuning_state_(cache),
        candidate_cache_(platform.allocator().limit_bytes()) {}

  absl::StatusOr<PlanPtr> Build(const std::string& key, PlanRecipe recipe,
                                const PlanningContext& planning);

  // Whether the plan still agrees with the rules and the autotune cache, so a request may run it.
  bool IsCurrent(const CachedPlan& cached) const;

  // Calls `work` with a context that has the rules, and no tuner.
  absl::Status WithCompileContext(const PlanOptions& options, Worker& worker,
                                  const Cancellation& cancellation,
                                  absl::FunctionRef<absl::Status(CompileContext&)> work);

  SharedTuningState& tuning_state() { return tuning_state_; }

 private:
  const Platform& platform_;
  const ActiveRules& rules_;
  SharedTuningState tuning_state_;
  CandidateListCache candidate_cache_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLANNER_H_
