#include "core/base/status.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "core/base/text.h"

namespace opserve {

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

std::string Quote(std::string_view text) {
  constexpr size_t kMaxLength = 200;
  size_t length = std::min(text.size(), kMaxLength);
  // Cut between characters. The later bytes of a character have the form 10xxxxxx.
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  const std::string_view shown = text.substr(0, length);
  // Messages end up in JSON and in protobuf strings, which hold nothing but UTF-8.
  return absl::StrCat("'", IsUtf8(shown) ? absl::Utf8SafeCEscape(shown) : absl::CEscape(shown),
                      length < text.size() ? "...'" : "'");
}

}  // namespace opserve
