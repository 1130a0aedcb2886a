#include "core/autotune/bench/inputs.h"

#include <algorithm>

#include "core/autotune/bench/op_traits.h"

namespace opserve::bench {
namespace {

using Kind = Pointwise::Kind;

constexpr ValueRange kAnyValue{.any_bits = true};

bool IsOperandOf(const Problem& problem, int input, std::initializer_list<Kind> kinds) {
  return std::ranges::any_of(problem.epilogue, [&](const Pointwise& step) {
    return step.binary() && step.operand == input && std::ranges::count(kinds, step.kind) > 0;
  });
}

ValueRange DefaultIntegers(const Problem& problem, int input) {
  const DType dtype = problem.input(input).dtype;
  if (dtype == DType::kBool) return {0, 1};
  if (IsOperandOf(problem, input, {Kind::kDiv, Kind::kFloorDiv, Kind::kFmod, Kind::kMod})) {
    return {.low = IsUnsigned(dtype) ? 0 : -100, .high = 100, .nonzero = true};
  }
  if (IsOperandOf(problem, input, {Kind::kPow})) return {0, 5};
  return problem.output().dtype == DType::kBool ? ValueRange{-3, 3} : kAnyValue;
}

ValueRange DefaultFloats(const Problem& problem, int input) {
  if (problem.pointwise || problem.inputs[input].slot == kEpilogueSlot) {
    // Few digits keep sums and products exact, so that a step like floor sees the same number.
    ValueRange range = ValueRange::Symmetric(problem.pointwise ? 8 : 2, 10);
    range.nonzero = true;
    return range;
  }
  if (CountFlops(problem) == 0) return ValueRange::Symmetric(4);
  const double terms = ProductsPerOutput(problem);
  return input == 1 && terms > 0 ? ValueRange::Weights(terms) : ValueRange::Symmetric(1);
}

}  // namespace

ValueRange InputRange(const Problem& problem, int input) {
  const Operand& operand = problem.inputs[input];
  const bool floats = IsFloat(operand.type.dtype);
  if (floats && OnlyMovesData(problem)) return kAnyValue;
  // An op that gives bools draws from few values, so that comparisons meet ties and zeros.
  if (floats && problem.output().dtype == DType::kBool) return {-6, 6, 0.5};
  if (const RangeRule declared = problem.schema->test_range(operand.slot, floats)) {
    return declared(problem, operand.type.shape);
  }
  return floats ? DefaultFloats(problem, input) : DefaultIntegers(problem, input);
}

}  // namespace opserve::bench
