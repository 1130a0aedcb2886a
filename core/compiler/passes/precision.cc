#include "core/compiler/passes/precision.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "core/compiler/passes/precision_rules.h"

namespace opserve {
namespace {

constexpr float kNoLimit = std::numeric_limits<float>::infinity();

// Without F16C each conversion is a call, and a large model's would take seconds.
__attribute__((target_clones("arch=x86-64-v3", "default"))) void ToFloat16(const float* from,
                                                                           int64_t count,
                                                                           float limit, void* to) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<_Float16*>(to)[i] = static_cast<_Float16>(std::clamp(from[i], -limit, limit));
  }
}

void ToBFloat16(const float* from, int64_t count, float limit, void* to) {
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(std::clamp(from[i], -limit, limit));
    const uint32_t to_even = bits + 0x7FFF + ((bits >> 16) & 1);
    static_cast<uint16_t*>(to)[i] = std::isnan(from[i]) ? 0x7FC0 : to_even >> 16;
  }
}

// Walks the nodes in order. A product moves to the half type if it can, and any other op if its
// inputs are there already, so what precedes the first product is never rounded.
class Narrower {
 public:
  Narrower(TypedGraph& graph, DType half, const PrecisionContext& context)
      : graph_(graph), half_(half), context_(context), states_(graph.values.size()) {
    for (size_t id = 0; id < states_.size(); ++id) {
      states_[id].fragile = IsFragile(graph.values[id].constant, half);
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
  // Of one of the graph's original values.
  struct State {
    bool fragile = false;
    bool born_half = false;
    bool widened = false;
    ValueId half = kNoValue;
  };

  absl::Status Add(TypedNode node) {
    bool reads_fragile = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      reads_fragile |= states_[node.inputs[i]].fragile && !IsMask(node.problem, i);
    }
    const bool fragile = HasFragileResult(node.problem, reads_fragile, half_);
    for (const ValueId output : node.outputs) states_[output].fragile = fragile && IsWide(output);
    if (reads_fragile) node.problem.math.tf32 = false;
    if (!reads_fragile && !fragile && Gains(node) && BearsRounding(node, half_)) {
      Problem narrowed = Narrowed(node.problem);
      if (node.view || context_.has_kernel(narrowed)) {
        node.problem = std::move(narrowed);
        return AddNarrowed(std::move(node));
      }
    }
    for (const ValueId input : node.inputs) ABSL_RETURN_IF_ERROR(Widen(input));
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  bool IsWide(ValueId id) const { return graph_.values[id].type.dtype == DType::kFloat32; }

  bool Gains(const TypedNode& node) const {
    if (!std::ranges::all_of(node.outputs, [this](ValueId id) { return IsWide(id); })) return false;
    if (IsProduct(node.problem)) return true;
    bool reads_half = false;
    for (const ValueId input : node.inputs) {
      if (!IsWide(input) || graph_.values[input].constant) continue;
      if (!states_[input].born_half) return false;
      reads_half = true;
    }
    return reads_half;
  }

  // Only the types change. Constants are converted once the node is sure to move.
  Problem Narrowed(Problem problem) const {
    for (Operand& input : problem.inputs) {
      if (input.type.dtype == DType::kFloat32) input.type.dtype = half_;
    }
    for (TensorType& output : problem.outputs) output.dtype = half_;
    problem.math.tf32 = false;
    return problem;
  }

  absl::Status AddNarrowed(TypedNode node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!IsWide(node.inputs[i])) continue;
      ABSL_ASSIGN_OR_RETURN(node.inputs[i], Narrow(node.inputs[i]));
      node.problem.inputs[i].constant = graph_.values[node.inputs[i]].constant;
    }
    for (ValueId& output : node.outputs) {
      State& state = states_[output];
      state.born_half = true;
      output = state.half = graph_.AddValue({HalfType(output)});
    }
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  TensorType HalfType(ValueId id) const {
    TensorType type = graph_.values[id].type;
    type.dtype = half_;
    return type;
  }

  // A fragile value gets here only as a mask.
  absl::StatusOr<ValueId> Narrow(ValueId id) {
    State& state = states_[id];
    if (state.half != kNoValue) return state.half;
    const float limit = state.fragile ? static_cast<float>(MaskLimit(half_)) : kNoLimit;
    if (const Tensor wide = graph_.values[id].constant) {
      ABSL_ASSIGN_OR_RETURN(const Tensor narrow,
                            Tensor::Allocate(HalfType(id), context_.allocator, "rounded weights"));
      if (half_ == DType::kFloat16) {
        ToFloat16(wide.as<float>(), wide.type().elements(), limit, narrow.data());
      } else {
        ToBFloat16(wide.as<float>(), wide.type().elements(), limit, narrow.data());
      }
      state.half = graph_.AddValue({narrow.type(), narrow});
      return state.half;
    }
    ValueId source = id;
    if (state.fragile) {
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
    if (!state.born_half || std::exchange(state.widened, true)) return absl::OkStatus();
    return AddCast(state.half, id);
  }

  absl::Status AddCast(ValueId from, ValueId to) {
    const int64_t dtype = PaddleNumber(graph_.values[to].type.dtype);
    return AddUnary("cast", from, to, {.attrs = {{"in_dtype", int64_t{-1}}, {"out_dtype", dtype}}});
  }

  absl::Status AddUnary(std::string_view op, ValueId from, ValueId to, Problem problem) {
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
  // TF32 is as fine as float16, so it also serves the products that a half type leaves behind.
  const bool tf32 = context.precision != Precision::kFloat32;
  for (TypedNode& node : graph.nodes) {
    Problem& problem = node.problem;
    problem.math = {tf32 && IsProduct(problem) && problem.dtype() == DType::kFloat32,
                    context.deterministic};
  }
  switch (context.precision) {
    case Precision::kFloat16:
      return Narrower(graph, DType::kFloat16, context).Run();
    case Precision::kBFloat16:
      return Narrower(graph, DType::kBFloat16, context).Run();
    default:
      return absl::OkStatus();
  }
}

}  // namespace opserve
