#ifndef OPSERVE_CORE_AUTOTUNE_RULES_RULE_BOOK_H_
#define OPSERVE_CORE_AUTOTUNE_RULES_RULE_BOOK_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/graph/op_registry.h"
#include "core/autotune/rules/algorithm_selector.h"
#include "core/autotune/cache/listeners.h"

namespace opserve {

class Documents;

// The rules of a file or, for an empty path, the shipped ones.
absl::StatusOr<std::vector<Rule>> LoadRules(const std::filesystem::path& path,
                                            const OpRegistry& ops);

// Refuses a family that none of the ops has.
absl::Status CheckFamilies(const Rule& rule, const OpRegistry& ops);

// For a stored rule that comes from outside this process.
absl::Status CheckStoredRule(const std::string& document);

// The rules in force: the fixed ones, then those that requests have added, here or on a replica,
// oldest first. Thread-safe.
class RuleBook {
 public:
  RuleBook(std::vector<Rule> fixed, Documents& stored);

  std::shared_ptr<const AlgorithmSelector> selector() const;

  // That of the selector. It grows whenever the rules change.
  uint64_t generation() const { return generation_; }
  [[nodiscard]] Subscription Watch(std::function<void()> changed);

  // Both are stored and in force on return. A rule replaces an added one with the same id.
  absl::StatusOr<Rule> Add(const Rule& rule);
  absl::StatusOr<Rule> Remove(const std::string& id);

 private:
  void Reload();

  const std::vector<Rule> fixed_;
  Documents& stored_;
  Listeners listeners_;

  std::mutex reloading_;
  std::set<std::string> refused_;  // The keys of bad documents, each logged once.

  mutable std::mutex mutex_;
  std::shared_ptr<const AlgorithmSelector> selector_;
  std::atomic<uint64_t> generation_ = 0;
  Subscription subscription_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_RULES_RULE_BOOK_H_
