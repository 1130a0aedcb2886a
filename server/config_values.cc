#include "server/config_values.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace opserve {

absl::StatusOr<uint64_t> ParseSize(std::string_view text) {
  constexpr std::string_view kPrefixes = "kmgtpe";
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  std::string_view rest = absl::StripSuffix(lower, "b");
  const bool binary = absl::ConsumeSuffix(&rest, "i");
  const size_t power = rest.empty() ? 0 : kPrefixes.find(rest.back()) + 1;
  if (power > 0) rest.remove_suffix(1);
  double number = 0;
  const bool is_number = absl::SimpleAtod(rest, &number) && !(binary && power == 0);
  const double bytes = number * std::pow(binary ? 1024 : 1000, power);
  if (!is_number || !(bytes >= 0 && bytes < 0x1p63)) {
    return InvalidArgument(Quote(text), " is not a size such as 500MB or 1.5GiB");
  }
  return static_cast<uint64_t>(std::llround(bytes));
}

std::string FindLineOf(std::string_view message, std::string_view toml) {
  int number = 0;
  for (const std::string_view line : absl::StrSplit(toml, '\n')) {
    ++number;
    const std::string key = absl::StrReplaceAll(
        absl::StripAsciiWhitespace(line.substr(0, line.find('='))), {{"_", "-"}});
    if (key.empty()) continue;
    for (const std::string& mention : {"--" + key + ":", "--" + key + " ", key + "'"}) {
      if (absl::StrContains(message, mention)) return absl::StrCat("line ", number, ": ");
    }
  }
  return "";
}

}  // namespace opserve
