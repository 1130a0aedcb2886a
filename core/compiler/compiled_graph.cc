#include "core/compiler/compiled_graph.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/autotune/batch_sizer.h"
#include "core/compiler/joined_steps.h"
#include "core/compiler/passes/non_finite.h"

namespace opserve {
namespace {

std::vector<Box> PiecesOf(const TypedNode& node) {
  const SymbolicProblem& problem = node.problem;
  const bool is_concat = IsOp(node, "concat");
  std::vector<Box> boxes;
  if (!problem.epilogue.empty()) return boxes;
  if (!is_concat && !IsOp(node, "split")) {
    if (std::optional<Box> box = BoxOf(node, node.outputs[0])) boxes.push_back(*std::move(box));
    return boxes;
  }
  const int64_t axis = problem.attrs.Int("axis");
  Dims firsts(problem.input().rank(), 0);
  for (size_t i = 0; i < (is_concat ? node.inputs : node.outputs).size(); ++i) {
    boxes.push_back({firsts, (is_concat ? problem.input(i) : problem.outputs[i]).shape});
    firsts[axis] += boxes.back().sizes[axis];
  }
  return boxes;
}

FreeSizes FreeSizesOf(const SymbolicProblem& problem) {
  FreeSizes free;
  const auto add = [&](const SymbolicType& type) {
    for (const Dim dim : type.shape) free.push_back(!dim.is_constant());
  };
  for (const SymbolicOperand& input : problem.inputs) add(input.type);
  std::ranges::for_each(problem.outputs, add);
  return std::ranges::count(free, true) > 0 ? free : FreeSizes();
}

// Moves the contents of a typed graph into a compiled one.
class Converter {
 public:
  Converter(TypedGraph& source, CompiledGraph& target) : source_(source), target_(target) {}

  void Run() {
    const std::vector<int> uses = source_.CountUses();
    for (ValueId id = 0; id < std::ssize(uses); ++id) {
      const TypedValue& value = source_.values[id];
      CompiledGraph::Value& added = target_.values.emplace_back(value.constant);
      for (int64_t axis = 0; axis < value.type.rank(); ++axis) {
        if (!value.type.shape[axis].is_constant()) added.free_axes |= 1U << axis;
      }
      sized_.push_back(!value.elements.empty());
      if (sized_[id] && uses[id] > 0) target_.lists.emplace_back(id, value);
    }
    target_.inputs = source_.inputs;
    target_.outputs = source_.outputs;
    for (const ValueId id : source_.inputs) target_.input_types.push_back(source_.values[id].type);
    for (const ValueId id : source_.outputs)
      target_.output_types.push_back(source_.values[id].type);
    for (TypedNode& node : source_.nodes) Add(std::move(node));
  }

 private:
  void Add(TypedNode node) {
    const auto is_known = [this](ValueId id) { return sized_[id] || target_.values[id].constant; };
    if (node.problem.schema->folds() && std::ranges::all_of(node.inputs, is_known)) {
      for (const ValueId output : node.outputs) sized_[output] = true;
      target_.sized_nodes.push_back(std::move(node));
      return;
    }
    const size_t op = OpOf(node);
    target_.nodes.push_back(
        {op, std::move(node.inputs), std::move(node.outputs), node.view, std::move(node.label)});
  }

  size_t OpOf(TypedNode& node) {
    CompiledGraph::Op op{.pieces = PiecesOf(node)};
    op.reference_only =
        node.problem.schema->tunable() && PadsNonFiniteFilter(ExampleOf(node.problem));
    std::string key = absl::StrCat(KeyOf(node.problem), " ", op.reference_only);
    for (const ValueId input : node.inputs) {
      op.reads_sized_constant |= sized_[input];
      key += sized_[input] ? 's' : '-';
    }
    if (node.view) absl::StrAppend(&key, Name(node.view->input), Name(node.view->output));
    Dims sizes = SizesIn(node.problem);
    for (const Box& piece : op.pieces) {
      for (const Dim first : piece.firsts) absl::StrAppend(&key, " ", first.Key());
      sizes.insert(sizes.end(), piece.firsts.begin(), piece.firsts.end());
    }
    // Such a filter is checked when it is known, so it cannot share the answer with another.
    if (op.reads_sized_constant && node.problem.schema->tunable() &&
        node.problem.Find("Filter") >= 0) {
      absl::StrAppend(&key, " #", target_.nodes.size());
    }
    const auto [entry, is_new] = ops_.try_emplace(std::move(key), target_.ops.size());
    if (!is_new) return entry->second;
    std::erase_if(sizes, [](Dim size) { return size.is_constant(); });
    op.sizes = std::move(sizes);
    op.free = FreeSizesOf(node.problem);
    op.problem = std::move(node.problem);
    target_.ops.push_back(std::move(op));
    return entry->second;
  }

  TypedGraph& source_;
  CompiledGraph& target_;
  std::vector<bool> sized_;  // Whether a value is a constant that depends on the sizes.
  absl::flat_hash_map<std::string, size_t> ops_;
};

}  // namespace

CompiledGraph::CompiledGraph(TypedGraph graph, std::unique_ptr<SymbolTable> symbols, Dims signature,
                             std::shared_ptr<WeightPool> weights)
    : symbols(std::move(symbols)),
      signature(std::move(signature)),
      weights(std::move(weights)),
      joined_kernels(std::make_shared<JoinedKernels>()),
      batch_sizer(std::make_shared<BatchSizer>()) {
  Converter(graph, *this).Run();
  this->symbols->Freeze();
  constexpr size_t kBytesPerProblem = 2048;
  constexpr size_t kBytesPerNode = 256;
  bytes = (ops.size() + sized_nodes.size() + 1) * kBytesPerProblem + nodes.size() * kBytesPerNode +
          values.size() * sizeof(Value);
}

}  // namespace opserve
