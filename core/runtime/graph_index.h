#ifndef OPSERVE_CORE_RUNTIME_GRAPH_INDEX_H_
#define OPSERVE_CORE_RUNTIME_GRAPH_INDEX_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/runtime/cached_plan.h"

namespace opserve {

// Finds the compiled graph that serves a new shape. A segment has several if its shapes fall on
// different sides of a guard. The index owns none of them; their plans do. Thread-safe.
class GraphIndex {
 public:
  struct Match {
    std::shared_ptr<const CompiledGraph> graph;
    Sizes sizes;
    PlanPtr latest;  // The plan that was last bound from the graph, or null.
  };

  // `segment` is PlanKey::segment, and `sizes` are those of CompiledGraph::Match.
  std::optional<Match> Find(std::string_view segment, uint64_t rules_generation,
                            std::span<const int64_t> sizes);

  // Whether a plan of the segment exists, so that its weights are packed.
  bool HasPlan(std::string_view segment) const;

  // Adds the recipe's graph if it is new. `plan` has been bound from it, or is null.
  void Record(const PlanRecipe& recipe, const PlanPtr& plan);

  void EraseByPrefix(std::string_view prefix);

 private:
  struct Variant {
    std::weak_ptr<const CompiledGraph> graph;
    uint64_t rules_generation;
    std::weak_ptr<const CachedPlan> latest;
  };

  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, std::vector<Variant>> segments_;  // The latest is first.
  size_t next_sweep_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_GRAPH_INDEX_H_
