#include "core/base/status.h"

#include <array>
#include <bit>

#include "absl/strings/escaping.h"

namespace opserve {
namespace {

bool Continues(char byte) { return (byte & 0xC0) == 0x80; }

bool IsUtf8(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    const auto first = static_cast<uint8_t>(text[at++]);
    const size_t length = std::countl_one(first);
    if (length == 0) continue;
    if (length == 1 || length > 4 || at + length - 1 > text.size()) return false;
    uint32_t code = first & (0x7F >> length);
    for (size_t i = 1; i < length; ++i, ++at) {
      if (!Continues(text[at])) return false;
      code = (code << 6) | (text[at] & 0x3F);
    }
    if (code < kLeast[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
  }
  return true;
}

}  // namespace

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

std::string Quote(std::string_view text) {
  constexpr size_t kMaxLength = 200;
  size_t length = std::min(text.size(), kMaxLength);
  // Cut between characters, not inside one.
  while (length > 0 && length < text.size() && Continues(text[length])) --length;
  const std::string_view shown = text.substr(0, length);
  // Messages end up in JSON and in protobuf strings, which hold nothing but UTF-8.
  return absl::StrCat("'", IsUtf8(shown) ? absl::Utf8SafeCEscape(shown) : absl::CEscape(shown),
                      length < text.size() ? "...'" : "'");
}

}  // namespace opserve
