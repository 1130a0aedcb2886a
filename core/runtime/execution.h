#ifndef OPSERVE_CORE_RUNTIME_EXECUTION_H_
#define OPSERVE_CORE_RUNTIME_EXECUTION_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/runtime/planner.h"
#include "core/runtime/request.h"
#include "core/runtime/request_memory.h"
#include "core/runtime/scope.h"

namespace opserve {

class BackgroundTuner;

// One pass of a request: plans and runs a model's segments, and the bodies of its eager ops.
class Execution {
 public:
  struct Parts {
    HostAllocator& allocator;
    Planner& planner;
    PlanCache& plans;
    BackgroundTuner* background;  // Null unless provisional plans are built.
    int64_t max_loop_iterations;
    size_t max_output_bytes;
  };

  struct Manner {
    PlanOptions options;
    bool profile = false;
    bool rehearsal = false;  // It only makes the plans ready, and is not their first run.
    bool thorough = false;   // It tries again to measure what there was no memory for.
  };

  Execution(const Parts& parts, const Manner& manner, const Workplace& place, RunResult& result)
      : parts_(parts), manner_(manner), place_(place), result_(result) {}

  // Adds the outputs, and how they were computed, to the result.
  absl::Status Run(const Model& model, Scope& scope);

  // Whether it has relied on a tactic that has yet to be checked.
  bool guessed() const { return guessed_; }

 private:
  absl::StatusOr<std::vector<Tensor>> RunGraph(const Model& model, Scope& scope);
  absl::Status RunEager(const Model& model, size_t index, Scope& scope);
  absl::Status RunPlanned(const Model& model, const Segment& segment, Scope& scope);
  absl::StatusOr<PlanCache::Shared> FindPlan(const Model& model, const Segment& segment,
                                             const Scope& scope);
  std::string PlanKey(const Model& model, const Segment& segment, const Scope& scope) const;
  PlanRecipe RecipeOf(const Model& model, const Segment& segment, const Scope& scope) const;
  void Count(const ReadyPlan& ready);
  void Report(const Segment& segment, const ReadyPlan& ready, const Floats& seconds);

  const Parts parts_;
  const Manner& manner_;
  const Workplace& place_;
  RunResult& result_;
  const Model* root_ = nullptr;
  RequestMemory memory_;
  bool guessed_ = false;
  // A loop's body reports its steps once, however often it runs.
  absl::flat_hash_set<const Segment*> reported_;
  absl::flat_hash_set<std::string> fingerprints_;
};

absl::Status CheckOutputSize(size_t bytes, size_t limit);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_EXECUTION_H_
