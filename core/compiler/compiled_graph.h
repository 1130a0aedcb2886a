#ifndef OPSERVE_CORE_COMPILER_COMPILED_GRAPH_H_
#define OPSERVE_CORE_COMPILER_COMPILED_GRAPH_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/autotune/shape_index.h"
#include "core/compiler/passes/strided_view.h"
#include "core/graph/symbol_table.h"
#include "core/graph/typed_graph.h"
#include "core/kernel/weight_pool.h"

namespace opserve {

class BatchSizer;
class JoinedKernels;

// A segment of a model after all folding, rewriting and fusing, with symbolic sizes. It serves
// every shape that passes its guards, and is arranged so that binding one takes little work.
// Immutable.
struct CompiledGraph {
  // What nodes have in common if they differ only in their operands' elements, as the layers of a
  // model do. Binding does most of its work once for each of these.
  struct Op {
    SymbolicProblem problem;
    Dims sizes;  // The sizes in it that are not constant.
    FreeSizes free;
    std::vector<Box> pieces;  // For a concatenation, split or slice: the parts of the whole tensor.
    bool reference_only = false;
    bool reads_sized_constant = false;  // An input is a constant that depends on the sizes.
  };

  struct Node {
    size_t op;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    std::optional<View> view;
    std::string label;
  };

  struct Value {
    Tensor constant;
    uint32_t free_axes = 0;  // One bit for each axis.
  };

  // Takes over a graph whose Dims belong to `symbols`. See `signature`.
  CompiledGraph(TypedGraph graph, std::unique_ptr<SymbolTable> symbols, Dims signature,
                std::shared_ptr<WeightPool> weights);

  // Returns nothing unless the graph serves inputs of these sizes, in the order of `signature`.
  std::optional<Sizes> Match(std::span<const int64_t> sizes) const {
    return symbols->Solve(signature, sizes);
  }

  std::unique_ptr<SymbolTable> symbols;
  Dims signature;  // A symbol or a constant for each size of the inputs.
  std::shared_ptr<WeightPool> weights;
  // What the batches of its plans have in common. Like `weights`, they are filled as needed.
  std::shared_ptr<JoinedKernels> joined_kernels;
  std::shared_ptr<BatchSizer> batch_sizer;

  std::vector<Value> values;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<SymbolicType> input_types;
  std::vector<SymbolicType> output_types;
  // These give the constants that depend on the sizes, such as a shape, a list of positions or a
  // causal mask. Binding computes them.
  std::vector<std::pair<ValueId, TypedValue>> lists;
  std::vector<TypedNode> sized_nodes;
  std::vector<Op> ops;
  std::vector<Node> nodes;
  size_t bytes = 0;  // An estimate of its memory, without the constants.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_COMPILED_GRAPH_H_
