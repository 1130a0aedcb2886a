#include "tests/fuzz/text_mutator.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace opserve::fuzz {
namespace {

// Pieces of the text.
using Spans = std::vector<std::string_view>;

struct Parts {
  Spans numbers;
  Spans words;
  Spans items;  // What lies between two commas, or a comma and a bracket.
};

bool InWord(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-'; }

Parts PartsOf(std::string_view text) {
  Parts parts;
  std::vector<size_t> item_starts;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (InWord(c)) {
      const size_t start = at;
      while (at + 1 < text.size() && InWord(text[at + 1])) ++at;
      const std::string_view word = text.substr(start, at + 1 - start);
      double number = 0;
      (absl::SimpleAtod(word, &number) ? parts.numbers : parts.words).push_back(word);
      continue;
    }
    if (std::string_view(",]})").find(c) != std::string_view::npos && !item_starts.empty()) {
      parts.items.push_back(text.substr(item_starts.back(), at - item_starts.back()));
      item_starts.pop_back();
    }
    if (std::string_view(",[{(").find(c) != std::string_view::npos) item_starts.push_back(at + 1);
  }
  return parts;
}

// `spans` are in order.
std::string Replace(std::string_view text, const Spans& spans, std::string_view with) {
  std::string result;
  size_t done = 0;
  for (const std::string_view span : spans) {
    const size_t start = span.data() - text.data();
    absl::StrAppend(&result, text.substr(done, start - done), with);
    done = start + span.size();
  }
  return absl::StrCat(result, text.substr(done));
}

// Changing all that are equal keeps sizes and names in agreement.
Spans OneOrAllEqual(const Spans& spans, Rng& rng) {
  const std::string_view chosen = rng.Pick(spans);
  if (!rng.OneIn(3)) return {chosen};
  Spans equal = spans;
  std::erase_if(equal, [&](std::string_view span) { return span != chosen; });
  return equal;
}

std::string MutateNumber(std::string_view text, const Spans& numbers, Rng& rng) {
  const Spans chosen = OneOrAllEqual(numbers, rng);
  int64_t old = 0;
  if (rng.OneIn(4)) return Replace(text, chosen, rng.Pick(numbers));
  const bool whole = absl::SimpleAtoi(chosen[0], &old) && !rng.OneIn(10);
  return Replace(text, chosen, whole ? absl::StrCat(rng.Integer(old)) : absl::StrCat(rng.Real()));
}

std::string MutateItem(std::string_view text, const Spans& items, Rng& rng) {
  constexpr std::array kOddities = {"null", "true", "[]", "{}", "\"\"", "[[]]", "\"\xC3\xA9\"", ""};
  const std::string_view item = rng.Pick(items);
  // Items that start alike are likely to be of one kind.
  Spans alike = items;
  std::erase_if(alike,
                [&](std::string_view other) { return other.substr(0, 4) != item.substr(0, 4); });
  switch (rng.Below(6)) {
    case 0:
      return Replace(text, {item}, absl::StrCat(item, ",", item));
    case 1:
      return Replace(text, {item}, absl::StrCat(item, ",", rng.Pick(alike)));
    case 2:
      return Replace(text, {item}, rng.Pick(alike));
    case 3: {
      const size_t colon = item.find(':');
      return Replace(text, {item.substr(colon == item.npos ? 0 : colon + 1)}, rng.Pick(kOddities));
    }
    default: {
      const size_t start = item.data() - text.data();
      const bool first = text[start - 1] != ',';
      const bool last = text[start + item.size()] != ',';
      return Replace(
          text, {text.substr(first ? start : start - 1, item.size() + (first && last ? 0 : 1))},
          "");
    }
  }
}

}  // namespace

std::string MutateText(std::string_view text, Rng& rng) {
  const Parts parts = PartsOf(text);
  if (!parts.numbers.empty() && rng.OneIn(3)) return MutateNumber(text, parts.numbers, rng);
  if (!parts.items.empty() && rng.OneIn(2)) return MutateItem(text, parts.items, rng);
  if (parts.words.empty()) return MutateBytes(text, rng);
  const Spans chosen = OneOrAllEqual(parts.words, rng);
  if (rng.OneIn(6)) return Replace(text, chosen, MutateBytes(chosen[0], rng));
  return Replace(text, chosen, rng.Pick(parts.words));
}

std::string MutateBytes(std::string_view bytes, Rng& rng) {
  std::string result(bytes);
  const size_t at = rng.Below(result.size() + 1);
  const size_t count = std::min(size_t{1} << rng.Below(4), result.size() - at);
  if (rng.OneIn(5)) return result.erase(at, count);
  if (rng.OneIn(4)) return result.insert(at, bytes.substr(at, count));
  const int64_t number = rng.OneIn(2) ? rng.Integer() : static_cast<int64_t>(rng.Below(256));
  const std::string digits(reinterpret_cast<const char*>(&number), sizeof(number));
  return result.replace(at, count, digits.substr(0, std::max<size_t>(count, 1)));
}

}  // namespace opserve::fuzz
