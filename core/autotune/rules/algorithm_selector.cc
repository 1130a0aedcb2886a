#include "core/autotune/rules/algorithm_selector.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/match.h"

namespace opserve {
namespace {

// The properties that a rule is matched against. A condition on a missing property is false.
struct Properties {
  LibraryBuild build;
  std::optional<std::string_view> tactic;
  std::optional<std::string_view> family;
  std::optional<std::string_view> problem;
  std::vector<DType> dtypes;
  std::vector<Layout> layouts;
  std::string_view entry;  // The problem of the cache entry that covers `problem`.
};

bool Allows(const std::vector<std::string>& patterns, std::optional<std::string_view> actual) {
  const auto matches = [&](const std::string& pattern) { return MatchesPattern(pattern, *actual); };
  return patterns.empty() || (actual && std::ranges::any_of(patterns, matches));
}

template <typename T>
bool Allows(const std::vector<T>& wanted, const std::vector<T>& actual) {
  return wanted.empty() || std::ranges::find_first_of(wanted, actual) != wanted.end();
}

bool MatchesVersion(const Rule& rule, std::optional<LibraryVersion> version) {
  if (!rule.from && !rule.before) return true;
  if (!version) return rule.action == Rule::Action::kBan;
  return (!rule.from || *rule.from <= *version) && (!rule.before || *version < *rule.before);
}

bool MatchesDevice(const Rule& rule, const DeviceInfo& device) {
  const std::vector<std::string>& devices = rule.text.devices;
  return Allows(devices, device.kind) || Allows(devices, device.name()) ||
         Allows(devices, device.fingerprint);
}

bool MatchesBuild(const Rule& rule, const LibraryBuild& build) {
  const std::string& library = rule.text.library;
  return (library.empty() || absl::EqualsIgnoreCase(library, build.library)) &&
         MatchesVersion(rule, build.version) && MatchesDevice(rule, build.device);
}

// A pattern says exactly which sizes it means, but the text of an entry stands for its whole range.
bool MatchesProblem(const Rule& rule, const Properties& actual) {
  const std::vector<std::string>& problems = rule.text.problems;
  return Allows(problems, actual.problem) || std::ranges::count(problems, actual.entry) > 0;
}

bool Matches(const Rule& rule, const Properties& actual) {
  return Allows(rule.text.tactics, actual.tactic) && Allows(rule.text.families, actual.family) &&
         Allows(rule.dtypes, actual.dtypes) && Allows(rule.layouts, actual.layouts) &&
         MatchesProblem(rule, actual) && MatchesBuild(rule, actual.build);
}

const Rule* FindBan(const std::vector<Rule>& rules, const Properties& actual) {
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
    return rule.action == Rule::Action::kBan && Matches(rule, actual);
  });
  return found == rules.end() ? nullptr : &*found;
}

// Whether the pattern could match any tactic id of the library.
bool MayMatch(std::string_view pattern, std::string_view library) {
  const std::string_view literal = pattern.substr(0, pattern.find('*'));
  const std::string prefix = absl::StrCat(library, "/");
  return literal.starts_with(prefix) || prefix.starts_with(literal);
}

Properties PropertiesOf(const DeviceInfo& device, const Problem& problem,
                        std::string_view problem_text, const Candidate& candidate) {
  const Tactic& tactic = candidate.tactic;
  Properties actual{
      {device, LibraryOf(tactic.id), LibraryVersion::ParsePrefix(candidate.provider->version())},
      tactic.id,
      FamilyOf(*problem.schema),
      problem_text,
      {problem.dtype()}};
  // Weights are left out, or a rule on the plain layout would match every convolution.
  if (!tactic.inputs.empty()) actual.layouts.push_back(tactic.inputs.front());
  if (!tactic.outputs.empty()) actual.layouts.push_back(tactic.outputs.front());
  return actual;
}

}  // namespace

std::string_view LibraryOf(std::string_view tactic) { return tactic.substr(0, tactic.find('/')); }

const std::string& FamilyOf(const OpSchema& schema) {
  return schema.tunable() ? schema.family() : schema.name();
}

std::vector<const Rule*> AlgorithmSelector::RulesFor(const LibraryBuild& build) const {
  const auto may_match = [&](const std::string& pattern) {
    return MayMatch(pattern, build.library);
  };
  std::vector<const Rule*> found;
  for (const Rule& rule : rules_) {
    const std::vector<std::string>& tactics = rule.text.tactics;
    if (MatchesBuild(rule, build) && (tactics.empty() || std::ranges::any_of(tactics, may_match))) {
      found.push_back(&rule);
    }
  }
  return found;
}

const Rule* AlgorithmSelector::BanOfTactic(const LibraryBuild& build,
                                           std::string_view tactic) const {
  return FindBan(rules_, {.build = build, .tactic = tactic});
}

const Rule* AlgorithmSelector::BanOfFamily(const LibraryBuild& build, std::string_view family,
                                           DType dtype, Layout layout) const {
  return FindBan(rules_,
                 {.build = build, .family = family, .dtypes = {dtype}, .layouts = {layout}});
}

std::vector<const Rule*> AlgorithmSelector::Exclusions(const DeviceInfo& device,
                                                       const Problem& problem,
                                                       std::span<const Candidate> candidates,
                                                       const std::vector<bool>& failed,
                                                       std::string_view entry) const {
  std::vector<const Rule*> exclusions(candidates.size());
  if (empty()) return exclusions;
  const std::string text = ToString(problem);
  std::vector<Properties> actual;
  for (size_t i = 0; i < candidates.size(); ++i) {
    actual.push_back(PropertiesOf(device, problem, text, candidates[i]));
    actual.back().entry = entry;
    exclusions[i] = FindBan(rules_, actual.back());
  }
  const auto all = std::views::iota(size_t{0}, candidates.size());
  for (const Rule& pin : std::views::reverse(rules_)) {
    const auto pinned = [&](size_t i) {
      return exclusions[i] == nullptr && (failed.empty() || !failed[i]) && Matches(pin, actual[i]);
    };
    if (pin.action != Rule::Action::kPin || std::ranges::none_of(all, pinned)) continue;
    for (const size_t i : all) {
      if (exclusions[i] == nullptr && !Matches(pin, actual[i])) exclusions[i] = &pin;
    }
    break;
  }
  return exclusions;
}

bool AlgorithmSelector::IsPinned(const DeviceInfo& device, const Problem& problem,
                                 const Candidate& candidate) const {
  const std::string text = ToString(problem);
  const Properties actual = PropertiesOf(device, problem, text, candidate);
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return rule.action == Rule::Action::kPin && Matches(rule, actual);
  });
}

}  // namespace opserve
