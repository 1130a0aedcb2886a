#ifndef OPSERVE_CORE_AUTOTUNE_RULES_RULE_H_
#define OPSERVE_CORE_AUTOTUNE_RULES_RULE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/autotune/rules/library_version.h"
#include "core/base/status.h"
#include "core/tensor/dtype.h"
#include "core/tensor/layout.h"

namespace opserve {

// A rule as people write it, in a file or a request.
struct RuleText {
  std::string action;
  std::string library;
  std::string from_version;
  std::string before_version;
  std::vector<std::string> tactics;
  std::vector<std::string> devices;
  std::vector<std::string> families;
  std::vector<std::string> dtypes;
  std::vector<std::string> layouts;
  std::vector<std::string> problems;
  std::string reason;
  std::string source;
};

// A checked rule. It matches a tactic on a problem if every condition that it has holds, and a
// list holds if any of its items does.
struct Rule {
  enum class Action : uint8_t { kBan, kPin };

  // Validates and normalises the text.
  static absl::StatusOr<Rule> From(RuleText text);

  // A hash of the action and the conditions, so a rule has the same id on every server.
  std::string id;
  RuleText text;
  Action action = Action::kBan;
  std::optional<LibraryVersion> from;    // Included.
  std::optional<LibraryVersion> before;  // Excluded.
  std::vector<DType> dtypes;
  std::vector<Layout> layouts;
  // When a request added it, in Unix milliseconds. Not set for a rule from a file.
  std::optional<int64_t> added;
};

// For messages: "rule 1f0c2a9e77b4 (ban: 'the reason')".
std::string ToString(const Rule& rule);

absl::StatusOr<DType> ParseRuleDType(std::string_view name);
absl::StatusOr<Layout> ParseRuleLayout(std::string_view name);
absl::StatusOr<LibraryVersion> ParseRuleVersion(std::string_view field, std::string_view text);

// In a pattern, * matches any text, and every other character matches itself.
bool MatchesPattern(std::string_view pattern, std::string_view text);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_RULES_RULE_H_
