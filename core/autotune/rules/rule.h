#ifndef OPSERVE_CORE_AUTOTUNE_RULES_RULE_H_
#define OPSERVE_CORE_AUTOTUNE_RULES_RULE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/autotune/rules/library_version.h"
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

  static absl::StatusOr<Rule> From(RuleText text);

  // Derived from the action and the conditions, so every server gives a rule the same one.
  std::string id;
  RuleText text;
  Action action = Action::kBan;
  std::optional<LibraryVersion> from;    // Included.
  std::optional<LibraryVersion> before;  // Excluded.
  std::vector<DType> dtypes;
  std::vector<Layout> layouts;
  std::optional<int64_t> added;  // By a request, in Unix milliseconds. Nothing for a file's rule.
};

// For messages: "rule 1f0c2a9e77b4 (ban: 'the reason')".
std::string ToString(const Rule& rule);

absl::StatusOr<DType> ParseRuleDType(std::string_view name);
absl::StatusOr<Layout> ParseRuleLayout(std::string_view name);
absl::StatusOr<LibraryVersion> ParseRuleVersion(std::string_view field, std::string_view text);

// In a pattern, * stands for any text and all else for itself.
bool MatchesPattern(std::string_view pattern, std::string_view text);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_RULES_RULE_H_
