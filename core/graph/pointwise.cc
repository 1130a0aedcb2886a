#include "core/graph/pointwise.h"

#include <array>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "core/base/numbers.h"

namespace opserve {

std::string ToString(const Pointwise& step) {
  // In the order of Pointwise::Kind. Cache keys hold these names.
  constexpr auto kNames = std::to_array<std::string_view>({
      "abs",        "acos",    "acosh",     "asin",         "asinh",      "atan",       "atanh",
      "ceil",       "clip",    "cos",       "cosh",         "elu",        "erf",        "exp",
      "floor",      "gelu",    "gelu_tanh", "hard_sigmoid", "hard_swish", "leaky_relu", "linear",
      "log",        "log1p",   "mish",      "power",        "reciprocal", "relu",       "round",
      "round_away", "sigmoid", "sign",      "sin",          "sinh",       "softplus",   "softsign",
      "sqrt",       "swish",   "tan",       "tanh",         "add",        "div",        "floor_div",
      "fmod",       "max",     "min",       "mod",          "mul",        "pow",        "prelu",
      "sub",
  });
  static_assert(kNames.size() == static_cast<size_t>(Pointwise::Kind::kSub) + 1);
  const std::string_view name = kNames[static_cast<size_t>(step.kind)];
  if (step.binary()) return absl::StrCat(step.reversed ? "r" : "", name, "(#", step.operand, ")");
  if (step.alpha == 0 && step.beta == 0) return std::string(name);
  return absl::StrCat(name, "(", FormatNumber(step.alpha), ",", FormatNumber(step.beta), ")");
}

}  // namespace opserve
