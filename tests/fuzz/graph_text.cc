#include "tests/fuzz/graph_text.h"

#include "absl/strings/str_split.h"
#include "core/formats/problem_text/syntax.h"

namespace opserve::fuzz {

std::vector<GraphLine> ParseGraphText(std::string_view text) {
  std::vector<GraphLine> lines;
  for (const std::string_view row : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const absl::StatusOr<problem_text::ProblemSyntax> written = problem_text::Read(row);
    if (!written.ok()) continue;
    GraphLine& line = lines.emplace_back(std::string(written->op.text));
    for (const auto& input : written->inputs) {
      line.inputs.push_back({std::string(input.slot), input.type.WithLayout(Layout::kPlain),
                             input.constant, input.values});
    }
    for (const auto& attr : written->attrs) line.settings.emplace(attr.name, attr.value);
  }
  return lines;
}

std::string FormatGraphText(const std::vector<GraphLine>& lines) {
  std::string text;
  for (const GraphLine& line : lines) {
    text += line.op;
    for (const GraphLine::Input& input : line.inputs) {
      absl::StrAppend(&text, " ", input.slot, input.constant ? "=const:" : "=",
                      ToString(input.type));
      if (!input.values) continue;
      const std::string list = ToString(*input.values);
      absl::StrAppend(&text, "{", list.substr(1, list.size() - 2), "}");
    }
    for (const auto& [name, value] : line.settings) {
      absl::StrAppend(&text, " ", name, "=", ToString(value));
    }
    text += '\n';
  }
  return text;
}

}  // namespace opserve::fuzz
