#ifndef OPSERVE_CORE_FORMATS_PROBLEM_TEXT_TOKENS_H_
#define OPSERVE_CORE_FORMATS_PROBLEM_TEXT_TOKENS_H_

#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace opserve::problem_text {

// A piece of a problem's text, such as "strides=[2, 2]", "|" or "->".
struct Token {
  std::string_view text;
  size_t column = 1;

  // Prefixes an error with this token's column and text.
  absl::Status Annotate(const absl::Status& status) const {
    return WithContext(status, absl::StrCat("column ", column, " (", Quote(text), ")"));
  }
};

// Splits at spaces outside quotes and brackets. A token that starts with '#' begins a comment.
absl::StatusOr<std::vector<Token>> Tokenize(std::string_view text);

// Splits at commas outside quotes, and trims each item. Blank text has no items.
std::vector<std::string_view> SplitItems(std::string_view text);

}  // namespace opserve::problem_text

#endif  // OPSERVE_CORE_FORMATS_PROBLEM_TEXT_TOKENS_H_
