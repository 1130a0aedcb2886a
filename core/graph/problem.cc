#include "core/graph/problem.h"

namespace opserve {

std::string ToString(const Problem& problem) {
  std::string text = problem.schema->name();
  for (const Operand& input : problem.inputs) {
    absl::StrAppend(&text, " ", input.slot, "=", input.constant ? "const:" : "",
                    ToString(input.type));
  }
  for (const auto& [name, value] : problem.attrs) {
    absl::StrAppend(&text, " ", name, "=", ToString(value));
  }
  if (problem.math.tf32) text += " tf32";
  if (problem.math.approximates()) absl::StrAppend(&text, " ", Name(problem.math.approximation));
  if (problem.math.deterministic) text += " deterministic";
  for (const Pointwise& step : problem.epilogue) absl::StrAppend(&text, " | ", ToString(step));
  text += " ->";
  for (const TensorType& output : problem.outputs) absl::StrAppend(&text, " ", ToString(output));
  return text;
}

}  // namespace opserve
