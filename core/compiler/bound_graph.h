#ifndef OPSERVE_CORE_COMPILER_BOUND_GRAPH_H_
#define OPSERVE_CORE_COMPILER_BOUND_GRAPH_H_

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/compiler/kernel_chooser.h"
#include "core/graph/typed_graph.h"

namespace opserve {

struct CompiledGraph;

// One way to run a node: the layouts of its operands, and its time with them.
struct LayoutOption {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  double seconds = 0;
};

// A CompiledGraph::Op at one set of sizes, with the kernels that can run it. Immutable once a graph
// has it, and shared by the plans in which it is the same.
struct BoundOp {
  // A part of a tensor.
  struct Piece {
    Shape firsts;
    Shape sizes;
  };

  KernelQuery query;  // Its constants are those of one of the op's nodes.
  // It has no options if the op is a view or its outputs are empty.
  KernelChoices choices;
  std::vector<LayoutOption> layouts;  // One for each of those options, or else just one.
  Shape sizes;                        // The values of CompiledGraph::Op::sizes.
  std::vector<Piece> pieces;
};

using BoundOps = std::vector<std::shared_ptr<const BoundOp>>;

struct BoundNode {
  const Problem& problem() const { return op->query.problem; }

  const BoundOp* op;
  size_t index;  // Its position in the compiled graph.
  std::span<const ValueId> inputs;
  std::span<const ValueId> outputs;
  std::optional<View> view;
  std::string_view label;
};

struct BoundValue {
  const TensorType* type = nullptr;
  const Tensor* constant = nullptr;  // Null unless it is one.
  uint32_t free_axes = 0;
};

// A compiled graph at one set of sizes, while its kernels and layouts are chosen. Not thread-safe.
class BoundGraph {
 public:
  BoundGraph() = default;
  BoundGraph(BoundGraph&&) noexcept = default;
  BoundGraph& operator=(BoundGraph&&) noexcept = default;

  // Evaluates the sizes, computes the constants that depend on them, and chooses each op's kernels.
  // It takes over those of the `previous` ops that are unchanged. They must come from the same
  // compiled graph, and have been chosen under the same rules.
  static absl::StatusOr<BoundGraph> Create(const CompiledGraph& compiled, const Sizes& sizes,
                                           const CompileContext& context,
                                           const BoundOps* previous = nullptr);

  // Chooses the kernels of an op that the compiled graph does not have, such as a reorder.
  absl::StatusOr<const BoundOp*> AddOp(KernelQuery query, const CompileContext& context);

  // Returns an op like `tuned`, but with the default tactics. It counts as the same lookup.
  absl::StatusOr<const BoundOp*> AddDefaultsOf(const BoundOp& tuned, const CompileContext& context);

  // One flag for each dimension of these values in turn.
  FreeSizes FreeSizesOf(std::span<const ValueId> inputs, std::span<const ValueId> outputs) const;

  // How often each value is read. Being an output counts.
  std::vector<int> CountUses(std::span<const BoundNode> readers) const;

  // Whether every lookup so far was a hit; and whether all were on the problems' own entries.
  bool all_measured() const;
  bool all_exact() const;

  // They keep their argument alive for as long as the graph, and the second as long as its plan.
  std::span<const ValueId> Keep(std::vector<ValueId> ids);
  std::string_view Keep(std::string text);

  std::vector<BoundValue> values;
  std::vector<BoundNode> nodes;
  std::span<const ValueId> inputs;
  std::span<const ValueId> outputs;
  BoundOps ops;  // Those of the compiled graph in its order, and then the added ones.
  std::shared_ptr<std::deque<std::string>> texts = std::make_shared<std::deque<std::string>>();

 private:
  absl::Status ComputeSizedConstants(const CompiledGraph& compiled, const Sizes& sizes,
                                     const CompileContext& context);
  void SetConstant(ValueId id, Tensor tensor);

  std::vector<TensorType> input_types_;
  std::deque<Tensor> constants_;
  std::deque<std::vector<ValueId>> id_lists_;
  absl::flat_hash_map<std::string, const BoundOp*> added_;
  absl::flat_hash_map<const BoundOp*, const BoundOp*> defaults_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_BOUND_GRAPH_H_
