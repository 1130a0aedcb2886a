#include "core/base/plain_text.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace opserve {

std::string PlainText(std::string_view saved) {
  return absl::StrReplaceAll(absl::StripPrefix(saved, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}});
}

}  // namespace opserve
