#include "core/base/printable.h"

#include "absl/strings/ascii.h"

namespace opserve {

std::string Printable(std::string_view message) {
  constexpr size_t kMaxLength = 300;
  std::string text;
  for (const char byte : absl::StripAsciiWhitespace(message)) {
    if (text.size() == kMaxLength) return text + "...";
    if (!absl::ascii_isspace(byte)) {
      text += absl::ascii_isprint(byte) ? byte : '?';
    } else if (!text.ends_with(' ')) {
      text += ' ';
    }
  }
  return text;
}

}  // namespace opserve
