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
Spans OneOrAllEqual(const Spans& spans, Dice& dice) {
  const std::string_view chosen = dice.Pick(spans);
  if (!dice.OneIn(3)) return {chosen};
  Spans equal = spans;
  std::erase_if(equal, [&](std::string_view span) { return span != chosen; });
  return equal;
}

std::string MutateNumber(std::string_view text, const Spans& numbers, Dice& dice) {
  const Spans chosen = OneOrAllEqual(numbers, dice);
  int64_t old = 0;
  if (dice.OneIn(4)) return Replace(text, chosen, dice.Pick(numbers));
  const bool whole = absl::SimpleAtoi(chosen[0], &old) && !dice.OneIn(10);
  return Replace(text, chosen, whole ? absl::StrCat(dice.Integer(old)) : absl::StrCat(dice.Real()));
}

std::string MutateItem(std::string_view text, const Spans& items, Dice& dice) {
  constexpr std::array kOddities = {"null", "true", "[]", "{}", "\"\"", "[[]]", "\"\xC3\xA9\"", ""};
  const std::string_view item = dice.Pick(items);
  // Items that start alike are likely to be of one kind.
  Spans alike = items;
  std::erase_if(alike,
                [&](std::string_view other) { return other.substr(0, 4) != item.substr(0, 4); });
  switch (dice.Below(6)) {
    case 0:
      return Replace(text, {item}, absl::StrCat(item, ",", item));
    case 1:
      return Replace(text, {item}, absl::StrCat(item, ",", dice.Pick(alike)));
    case 2:
      return Replace(text, {item}, dice.Pick(alike));
    case 3: {
      const size_t colon = item.find(':');
      return Replace(text, {item.substr(colon == item.npos ? 0 : colon + 1)}, dice.Pick(kOddities));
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

std::string MutateText(std::string_view text, Dice& dice) {
  const Parts parts = PartsOf(text);
  if (!parts.numbers.empty() && dice.OneIn(3)) return MutateNumber(text, parts.numbers, dice);
  if (!parts.items.empty() && dice.OneIn(2)) return MutateItem(text, parts.items, dice);
  if (parts.words.empty()) return MutateBytes(text, dice);
  const Spans chosen = OneOrAllEqual(parts.words, dice);
  if (dice.OneIn(6)) return Replace(text, chosen, MutateBytes(chosen[0], dice));
  return Replace(text, chosen, dice.Pick(parts.words));
}

std::string MutateBytes(std::string_view bytes, Dice& dice) {
  std::string result(bytes);
  const size_t at = dice.Below(result.size() + 1);
  const size_t count = std::min(size_t{1} << dice.Below(4), result.size() - at);
  if (dice.OneIn(5)) return result.erase(at, count);
  if (dice.OneIn(4)) return result.insert(at, bytes.substr(at, count));
  const int64_t number = dice.OneIn(2) ? dice.Integer() : static_cast<int64_t>(dice.Below(256));
  const std::string digits(reinterpret_cast<const char*>(&number), sizeof(number));
  return result.replace(at, count, digits.substr(0, std::max<size_t>(count, 1)));
}

}  // namespace opserve::fuzz
