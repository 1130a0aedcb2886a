#include "core/compiler/passes/size_folding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

// These only rearrange the elements of their data inputs.
constexpr auto kMovementOps = std::to_array<std::string_view>(
    {"concat", "expand_v2", "slice", "split", "strided_slice", "take", "tile", "transpose2"});
constexpr auto kComparisons = std::to_array<std::string_view>(
    {"equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"});

bool IsAmong(const SymbolicProblem& problem, std::span<const std::string_view> ops) {
  return std::ranges::count(ops, problem.schema->name()) > 0;
}

bool IsIndexType(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

// Whether the integer cannot have wrapped round in `dtype`.
bool Fits(Dim value, DType dtype) {
  using Int32 = std::numeric_limits<int32_t>;
  return dtype == DType::kInt64 || (value >= Int32::min() && value <= Int32::max());
}

std::optional<Dim> IntegerStep(const Pointwise& step, const Dims& in) {
  const auto is_whole = [](double x) { return x == std::trunc(x) && std::abs(x) < 0x1p31; };
  switch (step.kind) {
    case Kind::kLinear:
      if (!is_whole(step.alpha) || !is_whole(step.beta)) return std::nullopt;
      return in[0] * static_cast<int64_t>(step.alpha) + static_cast<int64_t>(step.beta);
    case Kind::kAdd:
      return in[0] + in[1];
    case Kind::kSub:
      return in[0] - in[1];
    case Kind::kMul:
      return in[0] * in[1];
    case Kind::kMin:
      return Min(in[0], in[1]);
    case Kind::kMax:
      return Max(in[0], in[1]);
    case Kind::kDiv:
      return in[1] > 0 ? std::optional(in[0] / in[1]) : std::nullopt;
    case Kind::kFloorDiv:
      return in[1] > 0 ? std::optional(FloorDiv(in[0], in[1])) : std::nullopt;
    case Kind::kMod:
      return in[1] > 0 ? std::optional(in[0] - FloorDiv(in[0], in[1]) * in[1]) : std::nullopt;
    default:
      return std::nullopt;
  }
}

// The element as a plain expression, for the ops and dtypes that have one. Unlike a call of the
// kernel, an expression can be simplified and compared with others.
std::optional<Dim> Expression(const SymbolicProblem& problem, const Dims& in) {
  const std::string& op = problem.schema->name();
  if (op == "where" && in[0].is_constant()) return in[in[0] != 0 ? 1 : 2];
  if (!IsIndexType(problem.dtype())) return std::nullopt;
  std::optional<Dim> result;
  if (op == "cast" && IsIndexType(problem.output().dtype)) result = in[0];
  if (problem.pointwise) result = IntegerStep(problem.epilogue[0], in);
  return result && Fits(*result, problem.output().dtype) ? result : std::nullopt;
}

// Whether a comparison gives the same answer for all sizes.
bool IsSettled(const SymbolicProblem& problem, const Dims& in) {
  return IsAmong(problem, kComparisons) && IsIndexType(problem.dtype()) &&
         (AlwaysEqual(in[0], in[1]) || NeverEqual(in[0], in[1]));
}

struct Folder {
  std::vector<Dims> operator()(const SymbolicProblem& problem, std::span<const Dims> inputs) const {
    const std::string& op = problem.schema->name();
    if (IsAmong(problem, kMovementOps)) return Move(problem, inputs);
    if (problem.pointwise || IsAmong(problem, kComparisons) || op == "cast" || op == "where") {
      return Map(problem, inputs);
    }
    if ((op == "reduce_prod" || op == "reduce_sum") && IsIndexType(problem.dtype()) &&
        problem.output().elements() == 1) {
      const Dims& all = inputs[0];
      const Dim total =
          op == "reduce_prod" ? Product(all) : std::accumulate(all.begin(), all.end(), Dim(0));
      if (Fits(total, problem.dtype())) return {Dims{total}};
    }
    return {};
  }

  // Runs the op's kernel on the elements' positions, to see where each goes.
  std::vector<Dims> Move(const SymbolicProblem& symbolic, std::span<const Dims> inputs) const {
    Problem problem = ExampleOf(symbolic);
    Dims elements;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Operand& input = problem.inputs[i];
      if (input.slot == "Index") {
        if (!input.constant) return {};
        continue;
      }
      Ints positions(inputs[i].size());
      std::iota(positions.begin(), positions.end(), std::ssize(elements));
      elements.insert(elements.end(), inputs[i].begin(), inputs[i].end());
      input.type.dtype = DType::kInt64;
      input.constant = DecodeElements(input.type, positions, *allocator).value_or(Tensor());
      if (!input.constant) return {};
    }
    for (TensorType& output : problem.outputs) output.dtype = DType::kInt64;
    std::vector<Dims> outputs;
    for (const Tensor& moved : evaluate(problem).value_or(std::vector<Tensor>())) {
      outputs.push_back(Permute(elements, EncodeElements(moved)));
    }
    return outputs;
  }

  // For an elementwise op, whose inputs broadcast.
  std::vector<Dims> Map(const SymbolicProblem& problem, std::span<const Dims> inputs) const {
    const Shape shape = problem.output().shape.example();
    Dims output;
    for (int64_t index = 0; index < Product(shape); ++index) {
      Dims in;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Shape strides = BroadcastStrides(problem.input(i).shape.example());
        in.push_back(inputs[i][StridedOffset(index, shape, strides)]);
      }
      std::optional<Dim> element = Expression(problem, in);
      if (!element) element = CallKernel(problem, IsSettled(problem, in) ? in.example() : in);
      if (!element) return {};
      output.push_back(*element);
    }
    return {output};
  }

  std::optional<Dim> CallKernel(const SymbolicProblem& symbolic, const Dims& in) const {
    Problem scalar = ExampleOf(symbolic);
    for (Operand& input : scalar.inputs) input = {input.slot, input.type.WithShape({1})};
    scalar.outputs[0].shape = {1};
    const auto call = [folder = *this, scalar](std::span<const int64_t> elements) {
      Problem problem = scalar;
      for (size_t i = 0; i < elements.size(); ++i) {
        Operand& input = problem.inputs[i];
        input.constant = DecodeElements(input.type, elements.subspan(i, 1), *folder.allocator)
                             .value_or(Tensor());
        if (!input.constant) return std::optional<int64_t>();
      }
      const absl::StatusOr<std::vector<Tensor>> results = folder.evaluate(problem);
      return results.ok() ? std::optional(EncodeElements(results->front())[0]) : std::nullopt;
    };
    return Apply(ToString(scalar), in, call);
  }

  Evaluator evaluate;
  HostAllocator* allocator;
};

}  // namespace

SizeFolder MakeSizeFolder(Evaluator evaluate, HostAllocator& allocator) {
  return Folder{std::move(evaluate), &allocator};
}

}  // namespace opserve
