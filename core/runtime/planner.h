#ifndef OPSERVE_CORE_RUNTIME_PLANNER_H_
#define OPSERVE_CORE_RUNTIME_PLANNER_H_

#include <atomic>
#include <cstdint>
#include <string>

#include "core/compiler/candidates.h"
#include "core/compiler/compiler.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/worker.h"

namespace opserve {

class RuleBook;

// The thread that builds a plan, and what it may do about missing measurements.
struct Workplace {
  Worker& worker;
  const Cancellation& cancellation;
  Progress& progress;
  Tuner::Options tuning;
  Turns* turns = nullptr;  // Set if the thread is not one of the pool's.
};

// Builds plans under the rules and measurements of the moment, and knows when those have moved on.
// Thread-safe.
class Planner {
 public:
  Planner(const Platform& platform, TuningCache& cache, const RuleBook& rules)
      : platform_(platform),
        rules_(rules),
        commons_(cache),
        lists_(platform.allocator().limit_bytes()) {}

  absl::StatusOr<PlanCache::Shared> Build(const std::string& key, PlanRecipe recipe,
                                          const Workplace& place);

  // Whether a request may run the plan.
  bool IsCurrent(const ReadyPlan& ready) const;

  // Calls `work` with a context that has the rules, and no tuner.
  absl::Status WithContextOf(const PlanOptions& options, Worker& worker,
                             const Cancellation& cancellation,
                             absl::FunctionRef<absl::Status(PlanContext&)> work);

  TuningCommons& commons() { return commons_; }

 private:
  const Platform& platform_;
  const RuleBook& rules_;
  TuningCommons commons_;
  CandidateLists lists_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLANNER_H_
