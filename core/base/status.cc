#include "core/base/status.h"

#include "absl/strings/escaping.h"

namespace opserve {

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

std::string Quote(std::string_view text) {
  constexpr size_t kMaxLength = 200;
  size_t length = std::min(text.size(), kMaxLength);
  // Cut between characters, not inside one.
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  return absl::StrCat("'", absl::Utf8SafeCEscape(text.substr(0, length)),
                      length < text.size() ? "...'" : "'");
}

}  // namespace opserve
