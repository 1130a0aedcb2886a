#include "core/compiler/passes/precision.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/compiler/passes/half_constants.h"
#include "core/compiler/passes/precision_rules.h"

namespace opserve {
namespace {

// Rewrites the nodes in order. A matrix product moves to the half type if it can. Any other op
// moves only if its inputs are already half, so nothing before the first product is rounded.
class HalfPrecisionRewriter {
 public:
  HalfPrecisionRewriter(TypedGraph& graph, DType half, const PrecisionContext& context)
      : graph_(graph), half_(half), context_(context), states_(graph.values.size()) {
    for (size_t id = 0; id < states_.size(); ++id) {
      const TypedValue& value = graph.values[id];
      // A size may be an integer of any number of digits.
      states_[id].needs_float32 = NeedsFloat32(value.constant, half) ||
                                  (!value.elements.empty() && value.type.dtype == DType::kFloat32);
    }
  }

  absl::Status Run() {
    for (TypedNode& node : std::exchange(graph_.nodes, {})) {
      ABSL_RETURN_IF_ERROR(Add(std::move(node)));
    }
    for (const ValueId output : graph_.outputs) ABSL_RETURN_IF_ERROR(Widen(output));
    graph_.RemoveDeadNodes();
    return absl::OkStatus();
  }

 private:
  // What has happened to one of the graph's original values.
  struct State {
    bool needs_float32 = false;
    bool computed_in_half = false;
    bool widened = false;  // A cast back to float32 has been added.
    ValueId half = kNoValue;
  };

  absl::Status Add(TypedNode node) {
    bool input_needs_float32 = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      input_needs_float32 |= states_[node.inputs[i]].needs_float32 && !IsMask(node.problem, i);
    }
    const bool needs_float32 = ResultNeedsFloat32(node.problem, input_needs_float32, half_);
    for (const ValueId output : node.outputs)
      states_[output].needs_float32 = needs_float32 && IsFloat32(output);
    if (input_needs_float32) node.problem.math.tf32 = false;
    if (!input_needs_float32 && !needs_float32 && Benefits(node) && ToleratesHalf(node, half_)) {
      SymbolicProblem narrowed = Narrowed(node.problem);
      if (node.view || context_.has_kernel(ExampleOf(narrowed))) {
        node.problem = std::move(narrowed);
        return AddNarrowed(std::move(node));
      }
    }
    for (const ValueId input : node.inputs) ABSL_RETURN_IF_ERROR(Widen(input));
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  bool IsFloat32(ValueId id) const { return graph_.values[id].type.dtype == DType::kFloat32; }

  // Whether the node would run faster in the half type, or save a cast.
  bool Benefits(const TypedNode& node) const {
    if (!std::ranges::all_of(node.outputs, [this](ValueId id) { return IsFloat32(id); }))
      return false;
    if (node.problem.schema->has(kMatrixProduct)) return true;
    bool reads_half = false;
    for (const ValueId input : node.inputs) {
      if (!IsFloat32(input) || graph_.values[input].constant) continue;
      if (!states_[input].computed_in_half) return false;
      reads_half = true;
    }
    return reads_half;
  }

  // Changes only the types. Constants are converted later, once the node is sure to move.
  SymbolicProblem Narrowed(SymbolicProblem problem) const {
    for (SymbolicOperand& input : problem.inputs) {
      if (input.type.dtype == DType::kFloat32) input.type.dtype = half_;
    }
    for (SymbolicType& output : problem.outputs) output.dtype = half_;
    problem.math.tf32 = false;
    return problem;
  }

  absl::Status AddNarrowed(TypedNode node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!IsFloat32(node.inputs[i])) continue;
      ABSL_ASSIGN_OR_RETURN(node.inputs[i], Narrow(node.inputs[i]));
      node.problem.inputs[i].constant = graph_.values[node.inputs[i]].constant;
    }
    for (ValueId& output : node.outputs) {
      State& state = states_[output];
      state.computed_in_half = true;
      output = state.half = graph_.AddValue({HalfType(output)});
    }
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  SymbolicType HalfType(ValueId id) const {
    SymbolicType type = graph_.values[id].type;
    type.dtype = half_;
    return type;
  }

  // Returns the half copy of a value. One that needs float32 gets here only as a mask, and is
  // clipped.
  absl::StatusOr<ValueId> Narrow(ValueId id) {
    State& state = states_[id];
    if (state.half != kNoValue) return state.half;
    const float limit = state.needs_float32 ? static_cast<float>(MaskLimit(half_)) : kNoLimit;
    if (const Tensor wide = graph_.values[id].constant) {
      ABSL_ASSIGN_OR_RETURN(const Tensor narrow, RoundToHalf(wide, half_, limit, context_.fold));
      state.half = graph_.AddValue({narrow.type(), narrow});
      return state.half;
    }
    ValueId source = id;
    if (state.needs_float32) {
      source = graph_.AddValue({graph_.values[id].type});
      const Pointwise clip{Pointwise::Kind::kClip, -limit, limit};
      ABSL_RETURN_IF_ERROR(AddUnary("clip", id, source, {.epilogue = {clip}, .pointwise = true}));
    }
    state.half = graph_.AddValue({HalfType(id)});
    ABSL_RETURN_IF_ERROR(AddCast(source, state.half));
    return state.half;
  }

  absl::Status Widen(ValueId id) {
    State& state = states_[id];
    if (!state.computed_in_half || std::exchange(state.widened, true)) return absl::OkStatus();
    return AddCast(state.half, id);
  }

  absl::Status AddCast(ValueId from, ValueId to) {
    const int64_t dtype = PaddleNumber(graph_.values[to].type.dtype);
    return AddUnary("cast", from, to, {.attrs = {{"in_dtype", int64_t{-1}}, {"out_dtype", dtype}}});
  }

  absl::Status AddUnary(std::string_view op, ValueId from, ValueId to, SymbolicProblem problem) {
    ABSL_ASSIGN_OR_RETURN(problem.schema, context_.ops.Find(op));
    problem.inputs = {{problem.schema->inputs().front().name, graph_.values[from].type}};
    problem.outputs = {graph_.values[to].type};
    problem.math.deterministic = context_.deterministic;
    graph_.nodes.push_back({std::move(problem), {from}, {to}, std::nullopt, std::string(op)});
    return absl::OkStatus();
  }

  TypedGraph& graph_;
  DType half_;
  const PrecisionContext& context_;
  std::vector<State> states_;
};

}  // namespace

absl::Status ApplyPrecision(TypedGraph& graph, const PrecisionContext& context) {
  // TF32 has the digits of float16, so a request for a half type also allows TF32 for the products
  // that stay in float32.
  const bool tf32 = context.precision != Precision::kFloat32;
  for (TypedNode& node : graph.nodes) {
    SymbolicProblem& problem = node.problem;
    const bool multiplies = problem.schema->has(kMatrixProduct);
    problem.math = {tf32 && multiplies && problem.dtype() == DType::kFloat32,
                    context.deterministic};
  }
  switch (context.precision) {
    case Precision::kFloat16:
      return HalfPrecisionRewriter(graph, DType::kFloat16, context).Run();
    case Precision::kBFloat16:
      return HalfPrecisionRewriter(graph, DType::kBFloat16, context).Run();
    default:
      return absl::OkStatus();
  }
}

}  // namespace opserve
