#include "core/base/text.h"

#include <utf8_validity.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"

namespace opserve {

bool IsUtf8(std::string_view bytes) { return utf8_range::IsStructurallyValid(bytes); }

absl::Status CheckUtf8(std::string_view bytes) {
  if (IsUtf8(bytes)) return absl::OkStatus();
  return InvalidArgument("'", absl::CHexEscape(bytes.substr(0, 64)), "' is not UTF-8");
}

DecodedText DecodeText(std::string_view bytes) {
  absl::ConsumePrefix(&bytes, "\xEF\xBB\xBF");
  return {absl::StrReplaceAll(bytes, {{"\r\n", "\n"}, {"\r", "\n"}}),
          bytes.find('\0') != bytes.npos};
}

}  // namespace opserve
