#include "core/autotune/rules/active_rules.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <utility>

#include "absl/strings/match.h"
#include "core/autotune/cache/replicated_store.h"
#include "core/autotune/rules/rules_file.h"
#include "core/base/suggest.h"

namespace opserve {
namespace {

absl::StatusOr<std::string> ReadText(const std::filesystem::path& path) {
  constexpr std::streamsize kMaxBytes = 4 << 20;
  std::string text(kMaxBytes + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.is_open() || file.read(text.data(), kMaxBytes + 1).bad()) {
    return absl::ErrnoToStatus(errno, "cannot read it");
  }
  if (file.gcount() > kMaxBytes) return InvalidArgument("it is larger than ", kMaxBytes, " bytes");
  text.resize(file.gcount());
  return text;
}

// Rejects an abbreviated problem, which would never match a problem's full text.
absl::Status CheckProblems(const Rule& rule) {
  for (const std::string& problem : rule.text.problems) {
    if (absl::StrContains(problem, '*') || absl::StrContains(problem, " -> ")) continue;
    return InvalidArgument(
        "problem ", Quote(problem),
        " is neither a whole text, as 'opserve explain' prints it, nor a pattern with *");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Rule>> ReadRules(const std::filesystem::path& path,
                                            const OpRegistry& ops) {
  ABSL_ASSIGN_OR_RETURN(const std::string text,
                        path.empty() ? std::string(ShippedRules()) : ReadText(path));
  ABSL_ASSIGN_OR_RETURN(std::vector<Rule> rules, ParseRules(text));
  for (size_t i = 0; i < rules.size(); ++i) {
    absl::Status status = CheckFamilies(rules[i], ops);
    status.Update(CheckProblems(rules[i]));
    ABSL_RETURN_IF_ERROR(WithContext(status, absl::StrCat("rule ", i + 1)));
  }
  return rules;
}

absl::StatusOr<Rule> ParseStoredRule(const std::string& document) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Rule> rules, ParseRules(document));
  if (rules.size() != 1) return InvalidArgument("it has ", rules.size(), " rules, not one");
  return std::move(rules.front());
}

absl::StatusOr<Rule> RuleOf(const Document& document) {
  ABSL_ASSIGN_OR_RETURN(Rule rule, ParseStoredRule(document.value));
  // Remove looks a rule up by its id, so the id must be the key even if the hash differs.
  rule.id = document.key;
  rule.added = document.stamp;
  return rule;
}

}  // namespace

absl::StatusOr<std::vector<Rule>> LoadRules(const std::filesystem::path& path,
                                            const OpRegistry& ops) {
  absl::StatusOr<std::vector<Rule>> rules = ReadRules(path, ops);
  if (rules.ok()) return rules;
  return WithContext(rules.status(),
                     path.empty() ? "the shipped rules" : "--rules " + Quote(path.string()));
}

absl::Status CheckFamilies(const Rule& rule, const OpRegistry& ops) {
  std::set<std::string> known = {"reorder"};
  for (const auto& [name, schema] : ops.schemas()) known.insert(FamilyOf(schema));
  for (const std::string& family : rule.text.families) {
    if (known.contains(family)) continue;
    if (const auto op = ops.Find(family); op.ok()) {
      return InvalidArgument(Quote(family), " is an op; its family is ", Quote(FamilyOf(**op)));
    }
    return InvalidArgument("unknown family ", Quote(family),
                           Suggest(family, {known.begin(), known.end()}));
  }
  return absl::OkStatus();
}

absl::Status CheckStoredRule(const std::string& document) {
  return ParseStoredRule(document).status();
}

ActiveRules::ActiveRules(std::vector<Rule> fixed, ReplicatedStore& stored)
    : fixed_(std::move(fixed)), stored_(stored), subscription_(stored.Watch([this] { Reload(); })) {
  Reload();
}

std::shared_ptr<const AlgorithmSelector> ActiveRules::selector() const {
  const std::scoped_lock lock(mutex_);
  return selector_;
}

Subscription ActiveRules::Watch(std::function<void()> changed) {
  return listeners_.Add(std::move(changed));
}

absl::StatusOr<Rule> ActiveRules::Add(const Rule& rule) {
  ABSL_RETURN_IF_ERROR(stored_.Put(rule.id, FormatRules({&rule, 1})));
  for (const Document& document : stored_.List(rule.id)) {
    if (document.key == rule.id) return RuleOf(document);
  }
  return absl::AbortedError("another caller removed the rule at once");
}

absl::StatusOr<Rule> ActiveRules::Remove(const std::string& id) {
  const std::shared_ptr<const AlgorithmSelector> before = selector();
  std::vector<std::string> removable;
  for (const Rule& rule : before->rules()) {
    if (!rule.added) continue;
    if (rule.id == id && stored_.Remove(id)) return rule;
    removable.push_back(rule.id);
  }
  if (const auto rule = std::ranges::find(fixed_, id, &Rule::id); rule != fixed_.end()) {
    return FailedPrecondition(ToString(*rule), " comes from --rules; change that file and restart");
  }
  return NotFound("no rule has the id ", Quote(id), Suggest(id, removable));
}

void ActiveRules::Reload() {
  const std::scoped_lock reloading(reloading_);
  std::vector<Rule> rules = fixed_;
  for (const Document& document : stored_.List()) {
    if (absl::StatusOr<Rule> rule = RuleOf(document); rule.ok()) {
      rules.push_back(*std::move(rule));
    } else if (refused_.insert(document.key).second) {
      spdlog::warn("stored rule {} is ignored: {}", Quote(document.key), rule.status().message());
    }
  }
  std::ranges::stable_sort(rules, {}, &Rule::added);
  {
    const std::scoped_lock lock(mutex_);
    selector_ = std::make_shared<const AlgorithmSelector>(std::move(rules), generation_ + 1);
    ++generation_;
  }
  listeners_.Notify();
}

}  // namespace opserve
