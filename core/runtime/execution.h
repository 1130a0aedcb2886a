#ifndef OPSERVE_CORE_RUNTIME_EXECUTION_H_
#define OPSERVE_CORE_RUNTIME_EXECUTION_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/runtime/planner.h"
#include "core/runtime/request.h"
#include "core/runtime/request_memory.h"
#include "core/runtime/scope.h"

namespace opserve {

class BackgroundTuner;

// How to plan and run one request.
struct ExecutionOptions {
  PlanOptions plan;
  bool profile = false;
  bool warm_up = false;  // The run only prepares plans, and does not count as their first run.
  // Measures before running, even problems that memory was short for earlier.
  bool measure_first = false;
};

// One attempt to run a request. It plans and runs the model's segments in order, including the
// bodies of branches and loops. Only the thread of its PlanningContext may call it.
class Execution {
 public:
  struct Dependencies {
    HostAllocator& allocator;
    Planner& planner;
    PlanCache& plans;
    BackgroundTuner* background;  // Null unless tuning is in the background.
    int64_t max_loop_iterations;
    size_t max_output_bytes;
  };

  Execution(const Dependencies& deps, const ExecutionOptions& options,
            const PlanningContext& planning, RunResult& result)
      : deps_(deps), options_(options), planning_(planning), result_(result) {}

  // Adds the outputs, and how they were computed, to the result.
  absl::Status Run(const Model& model, Scope& scope);

  // Whether a plan may have used a tactic that is not yet verified against the reference kernel.
  bool unverified() const { return unverified_; }

 private:
  absl::StatusOr<std::vector<Tensor>> RunGraph(const Model& model, Scope& scope);
  absl::Status RunEager(const Model& model, size_t index, Scope& scope);
  absl::Status RunPlanned(const Model& model, const Segment& segment, Scope& scope);
  absl::StatusOr<PlanPtr> FindPlan(const Model& model, const Segment& segment, const Scope& scope);
  std::string PlanKey(const Model& model, const Segment& segment, const Scope& scope) const;
  PlanRecipe RecipeOf(const Model& model, const Segment& segment, const Scope& scope) const;
  void CountLookups(const CachedPlan& cached);
  void AddToResult(const Segment& segment, const CachedPlan& cached, const Floats& seconds);

  const Dependencies deps_;
  const ExecutionOptions& options_;
  const PlanningContext& planning_;
  RunResult& result_;
  const Model* root_ = nullptr;
  RequestMemory memory_;
  bool unverified_ = false;
  // A loop's body reports its steps once, however often it runs.
  absl::flat_hash_set<const Segment*> reported_;
  absl::flat_hash_set<std::string> fingerprints_;
};

// Returns RESOURCE_EXHAUSTED if outputs of this size exceed the limit on a message.
absl::Status CheckOutputSize(size_t bytes, size_t limit);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_EXECUTION_H_
