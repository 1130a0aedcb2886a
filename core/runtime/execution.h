#ifndef OPSERVE_CORE_RUNTIME_EXECUTION_H_
#define OPSERVE_CORE_RUNTIME_EXECUTION_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/runtime/plan_cache.h"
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
  bool warm_up = false;        // The run only prepares plans, and counts no lookups.
  bool measure_first = false;  // Missing measurements are taken before a segment runs.
  // With `measure_first`: also those that memory was short for earlier; and also those of problems
  // that another shape's entry covers.
  bool retry_unmeasured = false;
  bool exact = false;
};

// Runs a model's segments in order, including the bodies of branches and loops, and gets each one's
// plan first. It can stop between two segments and go on in another thread. Not thread-safe.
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

  enum class State : uint8_t {
    kFinished,
    // The next segment may have to measure, or to pack a large model's weights. On a worker, that
    // would keep other requests waiting.
    kNeedsOwnThread,
  };

  // Adds the outputs, and how they were computed, to `result`.
  Execution(const Dependencies& deps, const ExecutionOptions& options, const Model& model,
            Scope& scope, RunResult& result);

  // Runs the remaining segments. With a slicer in `planning` it always finishes.
  absl::StatusOr<State> Continue(const PlanningContext& planning);

  // Whether a plan may have used a tactic that has not been checked on the problem that it ran.
  bool unverified() const { return unverified_; }

 private:
  absl::Status Finish();
  absl::StatusOr<std::vector<Tensor>> RunBody(const Model& body, std::span<const Tensor> inputs);
  // These return false if they have not run the segment, which only `may_stop` allows.
  absl::StatusOr<bool> RunSegment(const Model& model, const Segment& segment, Scope& scope,
                                  bool may_stop);
  absl::StatusOr<bool> RunPlanned(const Model& model, const Segment& segment, Scope& scope,
                                  bool may_stop);
  absl::Status RunEager(const Model& model, size_t index, Scope& scope);
  bool BodiesNeedOwnThread(const Model& model, size_t index) const;
  // Returns null in the same case.
  absl::StatusOr<PlanPtr> FindPlan(const Model& model, const Segment& segment, const Scope& scope,
                                   bool may_stop);
  absl::StatusOr<PlanPtr> BuildPlan(const PlanRequest& request, bool is_new_shape);
  absl::Status Check() const;
  void CountLookups(const CachedPlan& cached);
  void AddToResult(const Segment& segment, const CachedPlan& cached, const Floats& seconds);

  const Dependencies deps_;
  const ExecutionOptions options_;
  const Model& root_;
  Scope& scope_;
  RunResult& result_;
  const PlanningContext* planning_ = nullptr;  // That of the current call of Continue.
  size_t next_segment_ = 0;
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
