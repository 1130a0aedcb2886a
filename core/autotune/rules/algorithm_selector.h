#ifndef OPSERVE_CORE_AUTOTUNE_RULES_ALGORITHM_SELECTOR_H_
#define OPSERVE_CORE_AUTOTUNE_RULES_ALGORITHM_SELECTOR_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/autotune/rules/rule.h"
#include "core/kernel/kernel_registry.h"

namespace opserve {

// One version of a kernel library on one device.
struct LibraryBuild {
  const DeviceInfo& device;
  std::string_view library;  // The part of its tactic ids before the slash.
  // An unknown version is within every ban's range, and outside every pin's.
  std::optional<LibraryVersion> version;
};

std::string_view LibraryOf(std::string_view tactic);

// Returns the family by which rules name the op. For an op that is not tunable, that is its name.
const std::string& FamilyOf(const OpSchema& schema);

// Applies a fixed list of rules to decide which tactics may run. Immutable, so any thread may call
// it.
class AlgorithmSelector {
 public:
  explicit AlgorithmSelector(std::vector<Rule> rules = {}, uint64_t generation = 0)
      : rules_(std::move(rules)), generation_(generation) {}

  bool empty() const { return rules_.empty(); }
  const std::vector<Rule>& rules() const { return rules_; }
  // Two selectors from one ActiveRules have the same rules if their generations are equal.
  uint64_t generation() const { return generation_; }

  // Returns the rules that could match a tactic of this build.
  std::vector<const Rule*> RulesFor(const LibraryBuild& build) const;

  // The rule that bans the tactic on every problem, or null.
  const Rule* BanOfTactic(const LibraryBuild& build, std::string_view tactic) const;

  // The rule that bans a whole family, such as "shuffle" or "reorder", for a dtype and layout, or
  // null if it is allowed.
  const Rule* BanOfFamily(const LibraryBuild& build, std::string_view family, DType dtype,
                          Layout layout) const;

  // Returns, for each candidate, the rule that excludes it, or null. A ban excludes the candidates
  // that it matches, and a pin excludes those that it does not match. A ban beats a pin, and a
  // later pin beats an earlier one. A pin has no effect if every candidate that it matches is
  // banned or marked in `failed`. `entry` is the problem of the cache entry whose range covers
  // `problem`, if there is one; the rules for it apply too.
  std::vector<const Rule*> Exclusions(const DeviceInfo& device, const Problem& problem,
                                      std::span<const Candidate> candidates,
                                      const std::vector<bool>& failed = {},
                                      std::string_view entry = "") const;
  // Whether a pin names the candidate, even if that pin has no other candidate to exclude.
  bool IsPinned(const DeviceInfo& device, const Problem& problem, const Candidate& candidate) const;

 private:
  std::vector<Rule> rules_;
  uint64_t generation_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_RULES_ALGORITHM_SELECTOR_H_
