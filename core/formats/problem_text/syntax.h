#ifndef OPSERVE_CORE_FORMATS_PROBLEM_TEXT_SYNTAX_H_
#define OPSERVE_CORE_FORMATS_PROBLEM_TEXT_SYNTAX_H_

#include <optional>
#include <string_view>
#include <vector>

#include "core/formats/problem_text/tokens.h"
#include "core/graph/problem.h"

namespace opserve::problem_text {

// The parsed text of a problem, not yet checked against any op's schema. It points into the text.
struct ProblemSyntax {
  struct Input {
    Token token;
    std::string_view slot;
    TensorType type;
    bool constant = false;
    std::optional<Attribute> values;  // The list in "int64[2]{4,8}".
  };
  struct Attr {
    Token token;
    std::string_view name;
    Attribute value;
  };
  struct Step {
    Token token;
    Pointwise step;
  };
  struct Output {
    Token token;
    TensorType type;
  };

  const Attr* FindAttr(std::string_view name) const;

  Token op;
  std::vector<Input> inputs;
  std::vector<Attr> attrs;
  MathMode math;
  std::vector<Step> epilogue;
  std::vector<Output> outputs;  // Empty if they were left out.
};

absl::StatusOr<ProblemSyntax> Read(std::string_view text);

}  // namespace opserve::problem_text

#endif  // OPSERVE_CORE_FORMATS_PROBLEM_TEXT_SYNTAX_H_
