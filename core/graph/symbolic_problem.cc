#include "core/graph/symbolic_problem.h"

namespace opserve {
namespace {

Problem Convert(const SymbolicProblem& problem, const std::function<Shape(const Dims&)>& value_of) {
  const auto convert = [&](const SymbolicType& type) {
    return TensorType{type.dtype, value_of(type.shape), type.layout};
  };
  Problem result{.schema = problem.schema,
                 .attrs = problem.attrs.WithValues(value_of),
                 .epilogue = problem.epilogue,
                 .pointwise = problem.pointwise,
                 .fixed_layouts = problem.fixed_layouts,
                 .math = problem.math};
  result.inputs.reserve(problem.inputs.size());
  for (const auto& [slot, type, constant] : problem.inputs) {
    result.inputs.push_back({slot, convert(type), constant});
  }
  for (const SymbolicType& type : problem.outputs) result.outputs.push_back(convert(type));
  return result;
}

}  // namespace

std::string SymbolicType::Key() const {
  std::string key = absl::StrCat(Name(dtype), Name(layout));
  for (const Dim dim : shape) absl::StrAppend(&key, " ", dim.Key());
  return key;
}

absl::Status Validate(const SymbolicType& type) {
  ABSL_RETURN_IF_ERROR(Validate(type.example()));
  for (const Dim dim : type.shape) GuardRange(dim, 0, kMaxElements);
  WithinElementLimit(type.shape);  // For its guards.
  return absl::OkStatus();
}

Problem ExampleOf(const SymbolicProblem& problem) { return Convert(problem, &Dims::example); }

Problem Pin(const SymbolicProblem& problem) { return Convert(problem, &Dims::Pin); }

std::string KeyOf(const SymbolicProblem& problem) {
  std::string key = ToString(ExampleOf(problem));
  for (const Dim dim : SizesIn(problem)) {
    absl::StrAppend(&key, " ", dim.is_constant() ? "" : dim.Key());
  }
  return key;
}

Problem ProblemAt(const SymbolicProblem& problem, const Sizes& sizes) {
  return Convert(problem, [&sizes](const Dims& dims) { return sizes.Of(dims); });
}

Dims SizesIn(const SymbolicProblem& problem) {
  Dims sizes;
  const auto add = [&](const Dims& more) { sizes.insert(sizes.end(), more.begin(), more.end()); };
  for (const SymbolicOperand& input : problem.inputs) add(input.type.shape);
  for (const SymbolicType& output : problem.outputs) add(output.shape);
  for (const auto& [name, value] : problem.attrs) {
    if (TypeOf(value) == AttrType::kInt || TypeOf(value) == AttrType::kInts) {
      add(problem.attrs.SizeList(name));
    }
  }
  return sizes;
}

}  // namespace opserve
