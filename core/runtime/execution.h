#ifndef OPSERVE_CORE_RUNTIME_EXECUTION_H_
#define OPSERVE_CORE_RUNTIME_EXECUTION_H_

#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/runtime/engine.h"
#include "core/runtime/scope.h"

namespace opserve {

// One request on its worker: plans and runs a model's segments, and the bodies of its eager ops.
class Execution {
 public:
  Execution(const PlanContext& context, const EngineConfig& config, PlanCache& plans,
            Worker& worker, Progress& progress, bool profile, RunResult& result)
      : context_(context),
        config_(config),
        plans_(plans),
        worker_(worker),
        progress_(progress),
        profile_(profile),
        result_(result) {}

  // Adds the outputs, and how they were computed, to the result.
  absl::Status Run(const Model& model, Scope& scope);

 private:
  absl::StatusOr<std::vector<Tensor>> RunGraph(const Model& model, Scope& scope);
  absl::Status RunEager(const Model& model, size_t index, Scope& scope);
  absl::Status RunPlanned(const Model& model, const Segment& segment, Scope& scope);
  std::string PlanKey(const Model& model, const Segment& segment, const Scope& scope) const;
  absl::StatusOr<Plan> BuildPlan(const Model& model, const Segment& segment, const Scope& scope);
  void Report(const Segment& segment, const PlanCache::Found& found, const Floats& seconds);
  absl::Status CheckOutputSize(size_t bytes) const;

  const PlanContext& context_;
  const EngineConfig& config_;
  PlanCache& plans_;
  Worker& worker_;
  Progress& progress_;
  const bool profile_;
  RunResult& result_;
  const Segment* last_segment_ = nullptr;
  // A loop's body reports its steps once, however often it runs.
  absl::flat_hash_set<const Segment*> reported_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_EXECUTION_H_
