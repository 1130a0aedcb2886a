#ifndef OPSERVE_CORE_COMPILER_CANDIDATES_H_
#define OPSERVE_CORE_COMPILER_CANDIDATES_H_

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/lru_cache.h"
#include "core/compiler/kernel_chooser.h"

// Which tactics there are for a problem, and which of them the rules allow.

namespace opserve {

struct Rule;

struct Tier {
  std::span<const Backend> backends;  // None for the reference kernel.
  bool on_host;
};

// The sets of backends to try, in order. The last is the reference kernel.
std::vector<Tier> TiersOf(const PlanContext& context);

// Remembers the tactics of tunable problems, since a library takes milliseconds to list them.
class CandidateLists : public LruCache<const std::vector<Candidate>> {
 public:
  explicit CandidateLists(size_t memory_limit)
      : LruCache(std::min(size_t{16} << 20, memory_limit / 64)) {}
};

// The candidates of one tier.
class Field {
 public:
  // Unless it is to be `whole`, it may end with the preferred backend, which alone runs where
  // nothing is measured.
  Field(const Problem& problem, const Tier& tier, bool whole, const PlanContext& context);

  const std::vector<Candidate>& candidates() const { return *candidates_; }
  // The rule that keeps a candidate out, or null.
  const Rule* exclusion(size_t index) const { return exclusions_[index]; }
  // The positions of the candidates that no rule keeps out.
  std::vector<size_t> Allowed() const;

  // Voids the pins that have only candidates which `failed`. Returns whether there were any.
  bool Reconsider(const std::vector<bool>& failed);

  // The rules that keep candidates out, for a message.
  Strings RulesInForce() const;

 private:
  void List(const Tier& tier, bool whole);

  const Problem& problem_;
  const PlanContext& context_;
  const DeviceInfo& device_;
  std::shared_ptr<const std::vector<Candidate>> candidates_;
  std::vector<const Rule*> exclusions_;
};

Entrant EntrantOf(const Candidate& candidate);
bool SameLayouts(const Candidate& a, const Candidate& b);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_CANDIDATES_H_
