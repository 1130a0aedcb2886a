#ifndef OPSERVE_CORE_AUTOTUNE_RULES_ALGORITHM_SELECTOR_H_
#define OPSERVE_CORE_AUTOTUNE_RULES_ALGORITHM_SELECTOR_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/kernel/kernel_registry.h"
#include "core/autotune/rules/rule.h"

namespace opserve {

// One version of a kernel library on one device.
struct LibraryBuild {
  const DeviceInfo& device;
  std::string_view library;               // What its tactic ids have before the slash.
  std::optional<LibraryVersion> version;  // One that is unknown is in a ban's range, not a pin's.
};

std::string_view LibraryOf(std::string_view tactic);

// An op that is not tuned is a family of its own.
const std::string& FamilyOf(const OpSchema& schema);

// Decides which tactics may run. Immutable.
class AlgorithmSelector {
 public:
  explicit AlgorithmSelector(std::vector<Rule> rules = {}, uint64_t generation = 0)
      : rules_(std::move(rules)), generation_(generation) {}

  bool empty() const { return rules_.empty(); }
  const std::vector<Rule>& rules() const { return rules_; }
  // Selectors of one RuleBook have the same rules if they have the same generation.
  uint64_t generation() const { return generation_; }

  // The rules that can match a tactic of this build. With none, it needs no selector.
  std::vector<const Rule*> RulesFor(const LibraryBuild& build) const;

  // The rule that bans the tactic on every problem, or null.
  const Rule* BanOfTactic(const LibraryBuild& build, std::string_view tactic) const;

  // The rule that bans a whole family, such as "shuffle" or "reorder", for a dtype and layout, or
  // null if it is allowed.
  const Rule* BanOfFamily(const LibraryBuild& build, std::string_view family, DType dtype,
                          Layout layout) const;

  // For each candidate, the rule that excludes it, or null. That is a ban that matches it, or a pin
  // that matches others. A ban beats a pin, and a later pin beats an earlier one. A pin that
  // matches only banned candidates, or those that `failed` marks, has no effect.
  std::vector<const Rule*> Exclusions(const DeviceInfo& device, const Problem& problem,
                                      std::span<const Candidate> candidates,
                                      const std::vector<bool>& failed = {}) const;

 private:
  std::vector<Rule> rules_;
  uint64_t generation_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_RULES_ALGORITHM_SELECTOR_H_
