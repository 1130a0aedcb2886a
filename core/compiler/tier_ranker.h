#ifndef OPSERVE_CORE_COMPILER_TIER_RANKER_H_
#define OPSERVE_CORE_COMPILER_TIER_RANKER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/compiler/candidate_set.h"

namespace opserve {

// Ranks the candidates that one tier of backends has for a problem. It uses the first of these that
// applies: the problem's own cache entry, an entry whose range covers it, the nearest entry, and
// the default order. Not thread-safe.
class TierRanker {
 public:
  TierRanker(const KernelQuery& query, const BackendTier& tier, const CompileContext& context);

  // Leaves `choices` without options if no candidate may run.
  void Rank(KernelChoices& choices);

  // Call it after Rank. Returns the candidates of all backends that the rules allow.
  std::vector<Candidate> Allowed();

  const CandidateSet& set() const { return *set_; }

 private:
  void RankAllowed(const std::optional<CacheLookup>& earlier, KernelChoices& choices);
  CacheLookup RankByCache(KernelChoices& choices);
  void RankByLikeDevices(KernelChoices& choices);
  bool RankByOwnEntry(KernelChoices& choices);
  bool RankByNeighbor(const ShapeIndex::Neighbor& neighbor, const TuningCache::Entry& entry,
                      KernelChoices& choices);
  bool ListAllIfWorthIt(const std::vector<KernelOption>& options,
                        const std::vector<Measurement>& measurements);
  void List(bool all_backends);
  std::vector<KernelOption> RankBy(const std::vector<Measurement>& measurements) const;
  std::vector<const Candidate*> Runnable() const;
  std::vector<const Candidate*> Trusted() const;
  LookupOutcome MissReasonOf(const TuningCache::Entry& entry) const;

  const KernelQuery& query_;
  const BackendTier tier_;
  const CompileContext& context_;
  const DeviceInfo& device_;
  const bool counts_as_lookup_;  // Whether the op counts in the hit rate.
  TimingLookup* const timings_;
  Verdicts* const verdicts_;
  TuningCache::Entry own_;
  std::string covering_;  // The problem of the entry that covers this one, if there are rules.
  std::unique_ptr<CandidateSet> set_;
  std::vector<bool> failed_;  // One for each candidate in `set_`.
  bool precompiled_only_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_TIER_RANKER_H_
