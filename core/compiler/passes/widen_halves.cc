#include "core/compiler/passes/widen_halves.h"

#include <algorithm>
#include <utility>

#include "core/compiler/passes/half_constants.h"

namespace opserve {
namespace {

bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

class Widener {
 public:
  Widener(TypedGraph& graph, const OpSchema& cast, const ConstantFolder& fold)
      : graph_(graph), cast_(cast), fold_(fold), states_(graph.values.size()) {}

  absl::Status Run() {
    for (TypedNode& node : std::exchange(graph_.nodes, {})) {
      label_ = node.label;
      ABSL_RETURN_IF_ERROR(StaysNarrow(node) ? AddNarrow(std::move(node))
                                             : AddWide(std::move(node)));
    }
    for (ValueId& output : graph_.outputs) output = Narrow(output);
    graph_.RemoveDeadNodes();
    return absl::OkStatus();
  }

 private:
  struct State {
    ValueId wide = kNoValue;  // The value in float32.
    bool is_computed = true;  // In its own type.
  };

  DType DTypeOf(ValueId id) const { return graph_.values[id].type.dtype; }

  // So a table of embeddings, or a decoder's cache, is never converted as a whole.
  bool StaysNarrow(const TypedNode& node) const {
    return node.problem.schema->has(kMovesData) && !node.inputs.empty() &&
           IsHalf(DTypeOf(node.inputs[0])) && states_[node.inputs[0]].is_computed;
  }

  absl::Status AddNarrow(TypedNode node) {
    for (ValueId& input : node.inputs) input = Narrow(input);
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status AddWide(TypedNode node) {
    // The schema of narrow_matmul asks for half weights.
    const size_t count = node.problem.schema->name() == "narrow_matmul" ? 1 : node.inputs.size();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(node.inputs[i],
                            i < count ? Wide(node.inputs[i]) : Narrow(node.inputs[i]));
      node.problem.inputs[i].type.dtype = DTypeOf(node.inputs[i]);
      node.problem.inputs[i].constant = graph_.values[node.inputs[i]].constant;
    }
    const bool is_cast = node.problem.schema == &cast_;
    const DType result = node.problem.output().dtype;
    if (is_cast && node.problem.dtype() == DType::kFloat32 &&
        (IsHalf(result) || result == DType::kFloat32)) {
      states_[node.outputs[0]] = {node.inputs[0], false};
      return absl::OkStatus();
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      SymbolicType& type = node.problem.outputs[i];
      if (!IsHalf(type.dtype)) continue;
      type.dtype = DType::kFloat32;
      State& state = states_[node.outputs[i]];
      node.outputs[i] = graph_.AddValue({type});
      state = {node.outputs[i], false};
      if (is_cast) node.problem.attrs.Set("out_dtype", PaddleNumber(DType::kFloat32));
    }
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::StatusOr<ValueId> Wide(ValueId id) {
    State& state = states_[id];
    if (state.wide != kNoValue) return state.wide;
    if (!IsHalf(DTypeOf(id))) return id;
    TypedValue value = graph_.values[id];
    value.type.dtype = DType::kFloat32;
    if (value.constant) {
      ABSL_ASSIGN_OR_RETURN(value.constant, WidenFromHalf(value.constant, fold_));
    }
    state.wide = graph_.AddValue(value);
    if (!value.constant && value.elements.empty()) AddCast(id, state.wide);
    return state.wide;
  }

  ValueId Narrow(ValueId id) {
    State& state = states_[id];
    if (!state.is_computed && !IsHalf(DTypeOf(id))) return state.wide;
    if (!std::exchange(state.is_computed, true)) AddCast(state.wide, id);
    return id;
  }

  void AddCast(ValueId from, ValueId to) {
    const TypedValue& source = graph_.values[from];
    graph_.nodes.push_back(
        {.problem = {.schema = &cast_,
                     .attrs = {{"in_dtype", int64_t{-1}}, {"out_dtype", PaddleNumber(DTypeOf(to))}},
                     .inputs = {{cast_.inputs().front().name, source.type, source.constant}},
                     .outputs = {graph_.values[to].type}},
         .inputs = {from},
         .outputs = {to},
         .label = label_});
  }

  TypedGraph& graph_;
  const OpSchema& cast_;
  const ConstantFolder& fold_;
  std::vector<State> states_;  // For the values that the graph had at the start.
  std::string label_;
};

}  // namespace

absl::Status WidenHalves(TypedGraph& graph, const OpRegistry& ops, const ConstantFolder& fold) {
  const auto multiplies_halves = [](const TypedNode& node) {
    return node.problem.schema->has(kMatrixProduct) && IsHalf(node.problem.dtype());
  };
  if (std::ranges::none_of(graph.nodes, multiplies_halves)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const OpSchema* const cast, ops.Find("cast"));
  return Widener(graph, *cast, fold).Run();
}

}  // namespace opserve
