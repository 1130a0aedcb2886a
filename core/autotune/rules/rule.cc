#include "core/autotune/rules/rule.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "core/base/suggest.h"

namespace opserve {
namespace {

constexpr size_t kIdDigits = 12;
constexpr size_t kMaxTextBytes = 4096;
constexpr size_t kMaxListItems = 1024;

template <typename Values>
absl::StatusOr<typename Values::value_type> ByName(std::string_view field, std::string_view name,
                                                   const Values& values) {
  std::vector<std::string> known;
  for (const auto value : values) {
    if (absl::EqualsIgnoreCase(name, Name(value))) return value;
    known.emplace_back(Name(value));
  }
  return InvalidArgument("unknown ", field, " ", Quote(name), Suggest(name, known));
}

absl::Status Trim(std::string_view field, std::string& text) {
  absl::StripAsciiWhitespace(&text);
  if (text.size() <= kMaxTextBytes) return absl::OkStatus();
  return InvalidArgument(field, " ", Quote(text), " is longer than ", kMaxTextBytes, " bytes");
}

// Also sorts, so that the order of a list does not change the id.
absl::Status Trim(std::string_view field, std::vector<std::string>& items) {
  if (items.size() > kMaxListItems) {
    return InvalidArgument(field, " has ", items.size(), " items; the most is ", kMaxListItems);
  }
  for (std::string& item : items) {
    ABSL_RETURN_IF_ERROR(Trim(field, item));
    if (item.empty()) return InvalidArgument("a ", field, " is empty");
  }
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
  return absl::OkStatus();
}

absl::Status Trim(RuleText& text) {
  absl::Status status;
  for (const absl::Status& next :
       {Trim("action", text.action), Trim("library", text.library),
        Trim("from_version", text.from_version), Trim("before_version", text.before_version),
        Trim("tactic", text.tactics), Trim("device", text.devices), Trim("family", text.families),
        Trim("dtype", text.dtypes), Trim("layout", text.layouts), Trim("problem", text.problems),
        Trim("reason", text.reason), Trim("source", text.source)}) {
    status.Update(next);
  }
  absl::AsciiStrToLower(&text.action);
  absl::AsciiStrToLower(&text.library);
  return status;
}

absl::Status ParseVersions(Rule& rule) {
  const RuleText& text = rule.text;
  if (!text.from_version.empty()) {
    ABSL_ASSIGN_OR_RETURN(rule.from, ParseRuleVersion("from_version", text.from_version));
  }
  if (!text.before_version.empty()) {
    ABSL_ASSIGN_OR_RETURN(rule.before, ParseRuleVersion("before_version", text.before_version));
  }
  if (rule.before && rule.from.value_or(LibraryVersion()) >= *rule.before) {
    return InvalidArgument("no version is from ", ToString(rule.from.value_or(LibraryVersion())),
                           " and before ", ToString(*rule.before),
                           "; before_version is the first that the rule leaves alone");
  }
  if ((rule.from || rule.before) && text.library.empty() && text.tactics.empty()) {
    return InvalidArgument("a range of versions needs a library or a tactic");
  }
  return absl::OkStatus();
}

// Refuses rules that could never match, or that would match everything.
absl::Status CheckConditions(const Rule& rule) {
  const RuleText& text = rule.text;
  if (text.library.find_first_of("/*") != std::string::npos) {
    return InvalidArgument("library ", Quote(text.library),
                           " is not a name such as 'onednn'; a pattern goes in tactic");
  }
  for (const std::string& tactic : text.tactics) {
    if (tactic.find_first_of("/*") == std::string::npos) {
      return InvalidArgument("tactic ", Quote(tactic),
                             " is neither an id, which starts with its library and a slash, nor a "
                             "pattern with *");
    }
  }
  const bool names_tactics =
      !text.library.empty() || !text.tactics.empty() || !text.layouts.empty();
  if (names_tactics) return absl::OkStatus();
  if (rule.action == Rule::Action::kPin) {
    return InvalidArgument("a pin needs a tactic, a library or a layout to pin");
  }
  if (text.devices.empty() && text.families.empty() && text.dtypes.empty() &&
      text.problems.empty()) {
    return InvalidArgument(
        "a ban needs a tactic, a library, a device, a family, a dtype, a layout or a problem");
  }
  return absl::OkStatus();
}

std::string IdOf(const Rule& rule) {
  const RuleText& text = rule.text;
  Sha256 hash;
  hash.Add(text.action);
  hash.Add(text.library);
  for (const auto& bound : {rule.from, rule.before}) hash.Add(bound ? ToString(*bound) : "");
  for (const auto* list : {&text.tactics, &text.devices, &text.families, &text.dtypes,
                           &text.layouts, &text.problems}) {
    hash.Add(absl::StrCat(list->size()));
    for (const std::string& item : *list) hash.Add(item);
  }
  return hash.FinishAsHex().substr(0, kIdDigits);
}

}  // namespace

absl::StatusOr<Rule> Rule::From(RuleText text) {
  ABSL_RETURN_IF_ERROR(Trim(text));
  if (text.action != "ban" && text.action != "pin") {
    return InvalidArgument("action is ", Quote(text.action), ", and must be 'ban' or 'pin'");
  }
  if (text.reason.empty()) return InvalidArgument("a rule needs a reason");
  const Action action = text.action == "ban" ? Action::kBan : Action::kPin;
  Rule rule{.text = std::move(text), .action = action};
  ABSL_RETURN_IF_ERROR(ParseVersions(rule));
  for (const std::string& name : rule.text.dtypes) {
    ABSL_ASSIGN_OR_RETURN(rule.dtypes.emplace_back(), ParseRuleDType(name));
  }
  for (const std::string& name : rule.text.layouts) {
    ABSL_ASSIGN_OR_RETURN(rule.layouts.emplace_back(), ParseRuleLayout(name));
  }
  ABSL_RETURN_IF_ERROR(CheckConditions(rule));
  rule.id = IdOf(rule);
  return rule;
}

std::string ToString(const Rule& rule) {
  return absl::StrCat("rule ", rule.id, " (", rule.text.action, ": ", Quote(rule.text.reason), ")");
}

absl::StatusOr<DType> ParseRuleDType(std::string_view name) {
  return ByName("dtype", name, kAllDTypes);
}

absl::StatusOr<Layout> ParseRuleLayout(std::string_view name) {
  return ByName("layout", name, kAllLayouts);
}

absl::StatusOr<LibraryVersion> ParseRuleVersion(std::string_view field, std::string_view text) {
  if (const std::optional<LibraryVersion> version = LibraryVersion::Parse(text)) return *version;
  return InvalidArgument(field, " ", Quote(text), " is not one to four numbers, such as '8.0.1.6'");
}

bool MatchesPattern(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == pattern.npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  // The earliest place for each middle piece leaves the most room for the rest.
  for (pattern.remove_prefix(star + 1); (star = pattern.find('*')) != pattern.npos;
       pattern.remove_prefix(star + 1)) {
    const size_t found = text.find(pattern.substr(0, star));
    if (found == text.npos) return false;
    text.remove_prefix(found + star);
  }
  return text.ends_with(pattern);
}

}  // namespace opserve
