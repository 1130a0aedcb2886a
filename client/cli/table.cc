#include "client/cli/table.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/cli/terminal.h"

namespace opserve::cli {
namespace {

constexpr size_t kGap = 2;

// Removes and returns the start of `text`, up to a space or a comma if there is a good one.
std::string_view TakeLine(std::string_view& text, size_t width) {
  size_t end = std::min(text.size(), width);
  if (end < text.size()) {
    const size_t gap = text.find_last_of(" ,", width - 1);
    if (text[end] != ' ' && gap != text.npos && 2 * gap >= width) end = gap + 1;
    while (end > 1 && end < text.size() && (text[end] & 0xC0) == 0x80)
      --end;  // Within a character.
  }
  const std::string_view line = text.substr(0, end);
  text = absl::StripLeadingAsciiWhitespace(text.substr(end));
  return line;
}

std::vector<size_t> WidthsOf(const Rows& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  const size_t room = TerminalWidth().value_or(SIZE_MAX - kGap) + kGap;
  for (size_t used = std::reduce(widths.begin(), widths.end()) + kGap * widths.size(); used > room;
       --used) {
    size_t& widest = *std::ranges::max_element(widths);
    if (widest <= 2) break;
    --widest;
  }
  return widths;
}

}  // namespace

std::string Table(const Rows& rows) {
  const std::vector<size_t> widths = WidthsOf(rows);
  std::string text;
  for (const auto& row : rows) {
    const bool is_head =
        &row == &rows.front() && std::ranges::all_of(row, [](const std::string& cell) {
          return std::ranges::none_of(cell, absl::ascii_islower);
        });
    std::vector<std::string_view> rest(row.begin(), row.end());
    for (bool more = true; more; more = !std::ranges::all_of(rest, &std::string_view::empty)) {
      std::string line;
      for (size_t i = 0; i < rest.size(); ++i)
        absl::StrAppendFormat(&line, "%-*s", widths[i] + kGap, TakeLine(rest[i], widths[i]));
      absl::StripTrailingAsciiWhitespace(&line);
      absl::StrAppend(&text, is_head ? Bold(line) : line, "\n");
    }
  }
  return text;
}

std::string Wrapped(std::string_view text) {
  std::string lines;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty()))
    lines += Table({{std::string(line)}});
  return lines;
}

std::string Milliseconds(double seconds) { return absl::StrFormat("%.3f ms", seconds * 1e3); }

}  // namespace opserve::cli
