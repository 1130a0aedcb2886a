#ifndef OPSERVE_CORE_RUNTIME_PLANNER_H_
#define OPSERVE_CORE_RUNTIME_PLANNER_H_

#include <span>
#include <string>
#include <vector>

#include "core/compiler/candidate_set.h"
#include "core/compiler/compiler.h"
#include "core/compiler/joined_steps.h"
#include "core/runtime/graph_index.h"
#include "core/runtime/time_slicer.h"

namespace opserve {

class ActiveRules;

// The resources of the thread that builds a plan. Only that thread may use it.
struct PlanningContext {
  Worker& worker;
  const Cancellation& cancellation;
  Progress& progress;
  TimeSlicer* slicer = nullptr;  // Only for measuring.
};

// A segment with the inputs of one request.
struct PlanRequest {
  const PlanKey& key;
  const Model& root;  // The outermost model.
  const Model& model;
  const Segment& segment;
  const PlanOptions& options;
  std::span<const int64_t> sizes;  // As AppendSizes gives them.
  absl::FunctionRef<std::vector<SegmentInput>()> inputs;
};

// Takes a segment through the stages before a run, with the current rules and measurements, and
// tells when a change in either has made a plan out of date. Thread-safe.
class Planner {
 public:
  struct Compiled {
    PlanRecipe recipe;
    PlanPtr previous;  // Another plan of the same compiled graph, or null.
  };

  // With `defers`, problems that a plan misses join the backlog of background tuning.
  Planner(const Platform& platform, TuningCache& cache, const ActiveRules& rules, bool defers)
      : platform_(platform),
        rules_(rules),
        defers_(defers),
        tuning_state_(cache),
        candidate_cache_(platform.allocator().limit_bytes()) {}

  // Finds a compiled graph whose guards the sizes pass. Otherwise the recipe has no graph.
  Compiled FindCompiled(const PlanRequest& request);

  // Compiles the graph that the recipe lacks.
  absl::Status Compile(const PlanRequest& request, const PlanningContext& planning,
                       PlanRecipe& recipe);

  // Binds with the timings that the cache has. See CompileContext::hurried, and SelectVerified for
  // `exact`.
  absl::StatusOr<PlanPtr> Bind(const Compiled& compiled, const PlanningContext& planning,
                               bool hurried, bool exact);

  // Takes the missing measurements, and then binds. `planning` must have a slicer. See
  // AutotuneContext for `exact` and `retime`.
  absl::StatusOr<PlanPtr> TuneAndBind(const PlanRecipe& recipe, const PlanningContext& planning,
                                      Tuner::Options options, bool exact = false,
                                      bool retime = false);

  // Times a tuned plan against the untuned one. If it loses, its entries leave the cache, here and
  // on the other replicas, and the result is true. `planning` must have a slicer.
  absl::StatusOr<bool> DropEntriesIfSlower(const CachedPlan& cached,
                                           const PlanningContext& planning);

  // Chooses the tactic for a step of a plan with these options, with `rows` joined rows.
  std::shared_ptr<const JoinedKernels::Choice> ChooseJoined(const PlanOptions& options,
                                                            Worker& worker, const Plan& plan,
                                                            const JoinableStep& step, int64_t rows);

  // Whether the plan still agrees with the rules and the autotune cache, so a request may run it.
  bool IsCurrent(const CachedPlan& cached) const;

  // Calls `work` with a context that has the rules, and no timings.
  absl::Status WithCompileContext(const PlanOptions& options, Worker& worker,
                                  const Cancellation& cancellation,
                                  absl::FunctionRef<absl::Status(CompileContext&)> work);

  SharedTuningState& tuning_state() { return tuning_state_; }
  GraphIndex& graphs() { return graphs_; }
  const ActiveRules& rules() const { return rules_; }

 private:
  absl::StatusOr<PlanPtr> Bind(const PlanRecipe& recipe, const CachedPlan* previous,
                               const CompileContext& context, bool exact);
  void RecordLookups(std::span<const CacheLookup* const> lookups, const TimingLookup* timings,
                     CachedPlan& cached);

  const Platform& platform_;
  const ActiveRules& rules_;
  const bool defers_;
  SharedTuningState tuning_state_;
  CandidateListCache candidate_cache_;
  GraphIndex graphs_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLANNER_H_
