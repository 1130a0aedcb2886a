#ifndef OPSERVE_CORE_RUNTIME_EXECUTION_H_
#define OPSERVE_CORE_RUNTIME_EXECUTION_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/plan_dispatch.h"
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
  bool deterministic = false;
  size_t state_outputs = 0;    // As in RunOptions.
  bool warm_up = false;        // The run only prepares plans, and counts no lookups.
  bool measure_first = false;  // Missing measurements are taken before a segment runs.
  // With `measure_first`: also those that memory was short for earlier, or the machine too busy.
  bool retry_unmeasured = false;
  // The tactics are verified on the very problems that they run, and not on other shapes.
  bool exact = false;
  std::shared_ptr<const Rounding> rounding;  // For a trial, in place of an error budget's choice.
};

// Runs a model's segments in order, including the bodies of branches and loops, and gets each one's
// plan first. It takes a worker only for work that is long enough to be scheduled, and short enough
// not to keep others waiting. Only the request's thread may use it.
class Execution {
 public:
  struct Dependencies {
    const Platform& platform;
    Planner& planner;
    PlanCache& plans;
    BackgroundTuner* background;  // Null unless tuning is in the background.
    std::atomic<uint64_t>& discarded_samples;
    int64_t max_loop_iterations;
    size_t max_output_bytes;
  };

  struct Request {
    const Model& model;
    Scope& scope;
    RunControl& control;
    WorkerLease& lease;
    PlanDispatcher& dispatcher;
  };

  // Adds the outputs, and how they were computed, to `result`.
  Execution(const Dependencies& deps, const ExecutionOptions& options, const Request& request,
            RunResult& result);

  absl::Status Run();

  // Whether a plan may have used a tactic that has not been checked on the problem that it ran.
  bool unverified() const { return unverified_; }

 private:
  absl::Status Finish();
  absl::StatusOr<std::vector<Tensor>> RunBody(const Model& body, std::span<const Tensor> inputs);
  absl::Status RunSegment(const Model& model, const Segment& segment, Scope& scope);
  absl::Status RunPlanned(const Model& model, const Segment& segment, Scope& scope);
  std::span<const ValueId> ReturnedOutputs() const;
  absl::Status BringToHost(ValueId id, Scope& scope);
  std::vector<size_t> KeptOutputsOf(const Model& model, const Segment& segment) const;
  absl::Status RunEager(const Model& model, size_t index, Scope& scope);
  absl::StatusOr<PlanPtr> FindPlan(const Model& model, const Segment& segment, const Scope& scope);
  absl::StatusOr<PlanPtr> BuildPlan(const PlanRequest& request, bool is_first, bool is_new_shape);
  absl::StatusOr<PlanPtr> CompileAndBind(const PlanRequest& request, Planner::Compiled compiled,
                                         const PlanningContext& planning, bool is_new_shape);
  void CountLookups(const CachedPlan& cached);
  void AddToResult(const Segment& segment, const CachedPlan& cached, const Floats& seconds);

  const Dependencies deps_;
  const ExecutionOptions options_;
  const Model& root_;
  Scope& scope_;
  RunResult& result_;
  RunControl& control_;
  WorkerLease& lease_;
  PlanDispatcher& dispatcher_;
  bool has_run_body_ = false;
  RequestMemory memory_;
  bool unverified_ = false;
  // A loop's body reports its steps once, however often it runs.
  absl::flat_hash_set<const Segment*> reported_;
  absl::flat_hash_set<std::string> fingerprints_;
  uint32_t random_ops_run_ = 0;
};

// Returns RESOURCE_EXHAUSTED if outputs of this size exceed the limit on a message.
absl::Status CheckOutputSize(size_t bytes, size_t limit);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_EXECUTION_H_
