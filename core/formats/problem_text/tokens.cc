#include "core/formats/problem_text/tokens.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace opserve::problem_text {
namespace {

constexpr std::string_view kOpeners = "[({";
constexpr std::string_view kClosers = "])}";

bool IsQuote(char character) { return character == '\'' || character == '"'; }

// The position of the quote that closes the one at `start`, or the text's size.
size_t EndOfString(std::string_view text, size_t start) {
  size_t at = start + 1;
  while (at < text.size() && text[at] != text[start]) at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

size_t SeparatorLength(std::string_view rest) {
  if (rest.starts_with("->")) return 2;
  return rest.starts_with('|') ? 1 : 0;
}

// The length of the token at the start of `rest`.
absl::StatusOr<size_t> TokenLength(std::string_view rest) {
  if (const size_t length = SeparatorLength(rest); length > 0) return length;
  std::string closers;
  size_t at = 0;
  for (; at < rest.size(); ++at) {
    const char character = rest[at];
    if (closers.empty() && (absl::ascii_isspace(character) || SeparatorLength(rest.substr(at)) > 0))
      break;
    if (IsQuote(character)) {
      at = EndOfString(rest, at);
      if (at == rest.size()) return InvalidArgument("a quote is never closed");
    } else if (const size_t kind = kOpeners.find(character); kind != kOpeners.npos) {
      closers += kClosers[kind];
    } else if (closers.ends_with(character)) {
      closers.pop_back();
    } else if (kClosers.find(character) != kClosers.npos) {
      return InvalidArgument(Quote(rest.substr(at, 1)), " closes nothing");
    }
  }
  if (!closers.empty()) return InvalidArgument("a ", Quote(closers.substr(0, 1)), " is missing");
  return at;
}

}  // namespace

absl::StatusOr<std::vector<Token>> Tokenize(std::string_view text) {
  std::vector<Token> tokens;
  std::string_view rest = absl::StripLeadingAsciiWhitespace(text);
  while (!rest.empty() && !rest.starts_with('#')) {
    const size_t column = text.size() - rest.size() + 1;
    const absl::StatusOr<size_t> length = TokenLength(rest);
    if (!length.ok())
      return Token{rest.substr(0, rest.find(' ')), column}.Annotate(length.status());
    tokens.push_back({rest.substr(0, *length), column});
    rest = absl::StripLeadingAsciiWhitespace(rest.substr(*length));
  }
  return tokens;
}

std::vector<std::string_view> SplitItems(std::string_view text) {
  std::vector<std::string_view> items;
  if (absl::StripAsciiWhitespace(text).empty()) return items;
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (IsQuote(text[at])) {
      at = EndOfString(text, at);
    } else if (text[at] == ',') {
      items.push_back(absl::StripAsciiWhitespace(text.substr(start, at - start)));
      start = at + 1;
    }
  }
  items.push_back(absl::StripAsciiWhitespace(text.substr(start)));
  return items;
}

}  // namespace opserve::problem_text
