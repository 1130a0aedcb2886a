#ifndef OPSERVE_CORE_COMPILER_MODEL_H_
#define OPSERVE_CORE_COMPILER_MODEL_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/compiler/model_stats.h"
#include "core/compiler/passes/partition.h"
#include "core/graph/graph.h"
#include "core/kernel/weight_pool.h"

namespace opserve {

// A graph with its resident weights, ready to be compiled. Thread-safe.
class Model : public std::enable_shared_from_this<Model> {
 public:
  // Plans are cached by `handle`, so only identical models may have the same one. With
  // `strict_shapes`, feeds must have the ranks and the fixed sizes that the inputs declare. A body
  // has a `parent`.
  Model(std::string handle, Graph graph, bool strict_shapes = false, const Model* parent = nullptr);

  const std::string& handle() const { return handle_; }
  const Graph& graph() const { return graph_; }
  const std::vector<Segment>& segments() const { return segments_; }
  // The inputs on which an output depends.
  const std::vector<ValueId>& required_inputs() const { return required_inputs_; }
  // A model shares these two with its bodies.
  const std::shared_ptr<WeightPool>& weights() const { return weights_; }
  const std::shared_ptr<ModelStats>& stats() const { return stats_; }

  // Whether any op, here or in a body, is tuned or may decompose into one that is.
  bool has_tunable_ops() const { return has_tunable_ops_; }

  // Records that one of the segments has been compiled, and returns whether it had been before.
  bool MarkCompiled(const Segment& segment) const {
    return compiled_[&segment - segments_.data()].exchange(true);
  }

  // A subgraph of a branch or loop node, which is a model of its own.
  const Model& body(size_t node, size_t index) const { return *bodies_.at(node).at(index); }

  // The input or constant of this name, or kNoValue.
  ValueId FindSource(std::string_view name) const;

  // The shape that a feed of this value must have, with -1 for any size. Null if any shape will do.
  const Shape* RequiredShape(ValueId id) const;
  // Whether that shape fixes the first size of some input.
  bool HasFixedRows() const;

  // Estimates of the graph's memory: with its weights, and without them.
  size_t bytes() const { return graph_bytes_ + weight_bytes_; }
  size_t graph_bytes() const { return graph_bytes_; }

  // Marks the model as unloaded, so that calls that are still running leave no plans in the cache.
  void set_unloaded(bool unloaded) const { unloaded_ = unloaded; }
  bool unloaded() const { return unloaded_; }

 private:
  std::string handle_;
  Graph graph_;
  bool strict_shapes_;
  std::vector<Segment> segments_;
  std::vector<ValueId> required_inputs_;
  absl::flat_hash_map<std::string_view, ValueId> sources_;
  absl::flat_hash_map<size_t, std::vector<std::unique_ptr<Model>>> bodies_;
  size_t graph_bytes_ = 0;
  size_t weight_bytes_ = 0;
  bool has_tunable_ops_ = false;
  std::shared_ptr<WeightPool> weights_;
  std::shared_ptr<ModelStats> stats_;
  mutable std::vector<std::atomic<bool>> compiled_;  // One for each segment.
  mutable std::atomic<bool> unloaded_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_MODEL_H_
