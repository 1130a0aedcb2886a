#include "core/autotune/rules/rules_file.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/base/printable.h"
#include "core/base/suggest.h"
#include "core/base/text.h"

namespace opserve {
namespace {

using Json = nlohmann::json;

constexpr int kFormatVersion = 1;
constexpr int kMaxDepth = 4;

// Maps a key of the JSON object to a member of RuleText. One of the two pointers is set.
struct RuleMember {
  std::string_view name;
  std::string RuleText::* text = nullptr;
  std::vector<std::string> RuleText::* list = nullptr;  // The JSON may give one string.
};

constexpr std::array kMembers = {
    RuleMember{"action", &RuleText::action},
    RuleMember{"library", &RuleText::library},
    RuleMember{"from_version", &RuleText::from_version},
    RuleMember{"before_version", &RuleText::before_version},
    RuleMember{"tactic", nullptr, &RuleText::tactics},
    RuleMember{"device", nullptr, &RuleText::devices},
    RuleMember{"family", nullptr, &RuleText::families},
    RuleMember{"dtype", nullptr, &RuleText::dtypes},
    RuleMember{"layout", nullptr, &RuleText::layouts},
    RuleMember{"problem", nullptr, &RuleText::problems},
    RuleMember{"reason", &RuleText::reason},
    RuleMember{"source", &RuleText::source},
};

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Rejects duplicate keys. The parser would keep the last one, and silently drop a condition.
absl::StatusOr<Json> ParseJson(std::string_view text) {
  absl::Status status;
  std::vector<std::set<std::string>> keys(kMaxDepth + 1);
  const auto check = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > kMaxDepth) {
      status.Update(InvalidArgument("lists or objects are nested too deeply"));
    } else if (event == Json::parse_event_t::object_start && depth < kMaxDepth) {
      keys[depth + 1].clear();
    } else if (event == Json::parse_event_t::key &&
               !keys[depth].insert(value.get<std::string>()).second) {
      status.Update(
          InvalidArgument("field ", Dump(value), " is given twice; a list gives several values"));
    }
    return true;
  };
  try {
    Json json = Json::parse(DecodeText(text).text, check,
                            /*allow_exceptions=*/true, /*ignore_comments=*/true);
    ABSL_RETURN_IF_ERROR(status);
    return json;
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    return InvalidArgument("not JSON in UTF-8: ",
                           Printable(message.substr(message.find("] ") + 2)));
  }
}

absl::StatusOr<std::string> TextOf(std::string_view member, const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return InvalidArgument(member, " is ", Quote(Dump(value)), ", and must be text in double quotes");
}

absl::Status Read(const RuleMember& member, const Json& value, RuleText& rule) {
  if (member.text != nullptr) {
    ABSL_ASSIGN_OR_RETURN(rule.*member.text, TextOf(member.name, value));
    if (!(rule.*member.text).empty() || member.text == &RuleText::source) return absl::OkStatus();
  } else if (!value.is_array() || !value.empty()) {
    std::vector<std::string>& items = rule.*member.list;
    for (const Json& item : value.is_array() ? value : Json::array({value})) {
      ABSL_ASSIGN_OR_RETURN(items.emplace_back(), TextOf(member.name, item));
    }
    return absl::OkStatus();
  }
  // An empty condition is ambiguous: it could match everything or nothing.
  return InvalidArgument(member.name, " is empty; fill it in or leave it out");
}

absl::StatusOr<Rule> ReadRule(const Json& object) {
  if (!object.is_object()) return InvalidArgument(Quote(Dump(object)), " is not an object");
  RuleText text;
  for (const auto& [name, value] : object.items()) {
    const auto* const member = std::ranges::find(kMembers, name, &RuleMember::name);
    if (member == kMembers.end()) {
      std::vector<std::string> known;
      for (const RuleMember& other : kMembers) known.emplace_back(other.name);
      return InvalidArgument("unknown field ", Quote(name), Suggest(name, known));
    }
    ABSL_RETURN_IF_ERROR(Read(*member, value, text));
  }
  return Rule::From(std::move(text));
}

absl::Status CheckTopLevel(const Json& json) {
  if (!json.is_object() || !json.contains("format")) {
    return InvalidArgument(R"(expected {"format": 1, "rules": [...]})");
  }
  if (json["format"] != kFormatVersion) {
    return InvalidArgument("format is ", Quote(Dump(json["format"])),
                           ", and this server reads format ", kFormatVersion);
  }
  for (const auto& [name, value] : json.items()) {
    if (name == "format" || name == "rules") continue;
    return InvalidArgument("unknown field ", Quote(name), Suggest(name, {"format", "rules"}));
  }
  if (json.contains("rules") && json["rules"].is_array()) return absl::OkStatus();
  return InvalidArgument("rules must be a list");
}

}  // namespace

absl::StatusOr<std::vector<Rule>> ParseRules(std::string_view json) {
  ABSL_ASSIGN_OR_RETURN(const Json file, ParseJson(json));
  ABSL_RETURN_IF_ERROR(CheckTopLevel(file));
  std::vector<Rule> rules;
  for (const Json& object : file["rules"]) {
    absl::StatusOr<Rule> rule = ReadRule(object);
    if (!rule.ok()) return WithContext(rule.status(), absl::StrCat("rule ", rules.size() + 1));
    rules.push_back(*std::move(rule));
  }
  return rules;
}

std::string FormatRules(std::span<const Rule> rules) {
  Json list = Json::array();
  for (const Rule& rule : rules) {
    Json& object = list.emplace_back(Json::object());
    for (const RuleMember& member : kMembers) {
      const auto write = [&](const auto& value) {
        if (!value.empty()) object[member.name] = value;
      };
      if (member.text != nullptr) write(rule.text.*member.text);
      if (member.list != nullptr) write(rule.text.*member.list);
    }
  }
  return Dump({{"format", kFormatVersion}, {"rules", list}});
}

}  // namespace opserve
