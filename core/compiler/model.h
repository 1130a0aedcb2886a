#ifndef OPSERVE_CORE_COMPILER_MODEL_H_
#define OPSERVE_CORE_COMPILER_MODEL_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/compiler/passes/partition.h"
#include "core/graph/graph.h"
#include "core/kernel/weight_pool.h"

namespace opserve {

// A graph with its resident weights, ready to be planned for any shapes. Thread-safe.
class Model : public std::enable_shared_from_this<Model> {
 public:
  // Plans are cached by `handle`, so only identical models may have the same one. With
  // `strict_shapes`, feeds must have the ranks and the fixed sizes that the inputs declare.
  Model(std::string handle, Graph graph, bool strict_shapes = false);

  const std::string& handle() const { return handle_; }
  const Graph& graph() const { return graph_; }
  const std::vector<Segment>& segments() const { return segments_; }
  // The inputs on which an output depends.
  const std::vector<ValueId>& required_inputs() const { return required_inputs_; }
  WeightPool& weights() const { return weights_; }

  // A subgraph of a branch or loop node, which is a model of its own.
  const Model& body(size_t node, size_t index) const { return *bodies_.at(node).at(index); }

  // The input or constant of this name, or kNoValue.
  ValueId FindSource(std::string_view name) const;

  // The shape that a feed of this value must have, with -1 for any size. Null if any shape will do.
  const Shape* RequiredShape(ValueId id) const;

  // Whether these are the bytes of one of the graph's constants.
  bool HasConstantAt(const std::byte* data) const { return constants_.contains(data); }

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
  absl::flat_hash_set<const std::byte*> constants_;
  size_t graph_bytes_ = 0;
  size_t weight_bytes_ = 0;
  mutable WeightPool weights_;
  mutable std::atomic<bool> unloaded_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_MODEL_H_
