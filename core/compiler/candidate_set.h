#ifndef OPSERVE_CORE_COMPILER_CANDIDATE_SET_H_
#define OPSERVE_CORE_COMPILER_CANDIDATE_SET_H_

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "core/base/lru_cache.h"
#include "core/compiler/kernel_chooser.h"

// Lists the tactics that can run a problem, and applies the ban and pin rules to them.

namespace opserve {

// Backends whose tactics compete with each other. A later tier is a fallback for an earlier one.
struct BackendTier {
  std::span<const Backend> backends;  // Empty for the reference kernel.
  bool on_host;
};

// Returns the tiers in the order in which to try them. The last is the reference kernel.
std::vector<BackendTier> TiersOf(const CompileContext& context);

// Caches the candidates of tunable problems, since a library takes milliseconds to list them.
// Thread-safe.
class CandidateListCache : public LruCache<const std::vector<Candidate>> {
 public:
  explicit CandidateListCache(size_t memory_limit)
      : LruCache(std::min(size_t{16} << 20, memory_limit / 64)) {}
};

// The candidates that one tier has for a problem, each with the rule that excludes it, if any. Not
// thread-safe.
class CandidateSet {
 public:
  // Without `all_backends`, the listing may stop after the preferred backend. That is enough when
  // nothing is measured, because the preferred backend then runs. See AlgorithmSelector::Exclusions
  // for `entry`.
  CandidateSet(const Problem& problem, const BackendTier& tier, bool all_backends,
               const CompileContext& context, std::string entry = "");

  const std::vector<Candidate>& candidates() const { return *candidates_; }
  bool has_all_backends() const { return all_backends_; }
  // The rule that excludes a candidate, or null.
  const Rule* exclusion(size_t index) const { return exclusions_[index]; }
  // The indices of the candidates that no rule excludes.
  std::vector<size_t> Allowed() const;

  // Applies the rules again, ignoring each pin whose candidates have all `failed`. Returns whether
  // that changed which candidates are excluded.
  bool ApplyRules(const std::vector<bool>& failed);

  // The texts of the rules that exclude a candidate, for an error message.
  Strings ExcludingRules() const;

 private:
  void List(const BackendTier& tier, bool all_backends);

  const Problem& problem_;
  const CompileContext& context_;
  const DeviceInfo& device_;
  std::string entry_;
  std::shared_ptr<const std::vector<Candidate>> candidates_;
  std::vector<const Rule*> exclusions_;
  bool all_backends_ = false;
};

// The tactic id and version under which the autotune cache keeps the candidate's time.
CandidateKey KeyOf(const Candidate& candidate);
bool SameLayouts(const Candidate& a, const Candidate& b);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_CANDIDATE_SET_H_
