#ifndef OPSERVE_CORE_AUTOTUNE_RULES_ACTIVE_RULES_H_
#define OPSERVE_CORE_AUTOTUNE_RULES_ACTIVE_RULES_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/autotune/cache/listeners.h"
#include "core/autotune/rules/algorithm_selector.h"
#include "core/graph/op_registry.h"

namespace opserve {

class ReplicatedStore;

// Loads the rules from a file, or the built-in ones if `path` is empty.
absl::StatusOr<std::vector<Rule>> LoadRules(const std::filesystem::path& path,
                                            const OpRegistry& ops);

// Refuses a family that none of the ops has.
absl::Status CheckFamilies(const Rule& rule, const OpRegistry& ops);

// Validates a stored rule that comes from outside this process.
absl::Status CheckStoredRule(const std::string& document);

// The rules in force: first the fixed ones from the rules file, then those that requests have added
// here or on a replica, oldest first. Thread-safe.
class ActiveRules {
 public:
  ActiveRules(std::vector<Rule> fixed, ReplicatedStore& stored);

  // Returns a snapshot of the current rules.
  std::shared_ptr<const AlgorithmSelector> selector() const;

  // The generation of the current selector. It grows whenever the rules change.
  uint64_t generation() const { return generation_; }
  [[nodiscard]] Subscription Watch(std::function<void()> changed);

  // The change is stored and in force when these return. Add replaces an added rule with the same
  // id.
  absl::StatusOr<Rule> Add(const Rule& rule);
  absl::StatusOr<Rule> Remove(const std::string& id);

 private:
  void Reload();

  const std::vector<Rule> fixed_;
  ReplicatedStore& stored_;
  Listeners listeners_;

  std::mutex reloading_;
  std::set<std::string> refused_;  // Keys of invalid documents, so that each is logged once.

  mutable std::mutex mutex_;
  std::shared_ptr<const AlgorithmSelector> selector_;
  std::atomic<uint64_t> generation_ = 0;
  Subscription subscription_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_RULES_ACTIVE_RULES_H_
