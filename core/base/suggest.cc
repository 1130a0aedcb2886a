#include "core/base/suggest.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/status.h"

namespace opserve {
namespace {

constexpr size_t kMaxCompared = 64;
constexpr size_t kMaxSuggested = 3;
constexpr size_t kMaxListed = 12;

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string Normalize(std::string_view name) {
  return absl::AsciiStrToLower(name.substr(0, kMaxCompared));
}

}  // namespace

std::string Suggest(std::string_view name, const std::vector<std::string>& known) {
  if (known.empty()) return "";
  const std::string wanted = Normalize(name);
  std::vector<std::pair<size_t, std::string_view>> near;
  for (const std::string& known_name : known) {
    const std::string other = Normalize(known_name);
    // The last word of a name says the most, as "add" does for "elementwise_add".
    const bool is_last_word = absl::EndsWith(other, "_" + wanted);
    const size_t distance = is_last_word ? 1 : EditDistance(wanted, other);
    const bool extends = wanted.size() >= 3 && absl::StartsWith(other, wanted);
    if (extends || distance <= (wanted.size() + 2) / 3) near.emplace_back(distance, known_name);
  }
  if (near.empty()) return absl::StrCat("; known: ", QuoteAll(known));
  std::ranges::sort(near);
  std::string text = "; did you mean ";
  for (size_t i = 0; i < std::min(near.size(), kMaxSuggested); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : " or ", Quote(near[i].second));
  }
  return text + "?";
}

std::string QuoteAll(const std::vector<std::string>& names) {
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMaxListed); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : ", ", Quote(names[i]));
  }
  if (names.size() > kMaxListed)
    absl::StrAppend(&text, " and ", names.size() - kMaxListed, " more");
  return text;
}

}  // namespace opserve
