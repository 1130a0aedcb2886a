#include "core/compiler/candidate_set.h"

#include <algorithm>
#include <utility>

namespace opserve {
namespace {

std::vector<Candidate> ListUncached(const Problem& problem, const BackendTier& tier,
                                    bool all_backends, const KernelRegistry& kernels) {
  if (!tier.backends.empty()) {
    return all_backends ? kernels.List(problem, tier.backends)
                        : kernels.ListPreferred(problem, tier.backends);
  }
  absl::StatusOr<Candidate> reference = kernels.Reference(problem);
  if (!reference.ok()) return {};
  return {*std::move(reference)};
}

bool MayBePinned(const Problem& problem, const AlgorithmSelector* rules) {
  return rules != nullptr && std::ranges::any_of(rules->rules(), [&](const Rule& rule) {
           const Strings& families = rule.text.families;
           return rule.action == Rule::Action::kPin &&
                  (families.empty() || std::ranges::count(families, FamilyOf(*problem.schema)) > 0);
         });
}

}  // namespace

std::vector<BackendTier> TiersOf(const CompileContext& context) {
  const BackendTier reference{{}, true};
  if (context.reference) return {reference};
  const DeviceInfo& device = context.site.device.info();
  std::vector<BackendTier> tiers;
  if (context.backend != Backend::kUndefined) {
    tiers.push_back({{&context.backend, 1}, device.is_host()});
  }
  // The reference kernels belong to the CPU backend, so it needs no other.
  if (context.backend != Backend::kCpu) {
    tiers.push_back({device.backends, device.is_host()});
    if (!device.is_host()) tiers.push_back({context.host.device.info().backends, true});
  }
  tiers.push_back(reference);
  return tiers;
}

CandidateSet::CandidateSet(const Problem& problem, const BackendTier& tier, bool all_backends,
                           const CompileContext& context, std::string entry)
    : problem_(problem),
      context_(context),
      device_(context.SiteOf(tier.on_host).device.info()),
      entry_(std::move(entry)) {
  all_backends = all_backends || MayBePinned(problem, context.rules);
  List(tier, all_backends);
  if (!all_backends && !candidates_->empty() && Allowed().empty()) List(tier, true);
}

void CandidateSet::List(const BackendTier& tier, bool all_backends) {
  constexpr size_t kBytesPerCandidate = 256;
  std::string key;
  candidates_ = nullptr;
  all_backends_ = all_backends;
  // The host's preferred backend lists faster than the cache could find the list.
  if (context_.candidate_cache != nullptr && problem_.schema->tunable() &&
      (all_backends || !tier.on_host)) {
    key = absl::StrCat(ToString(problem_), all_backends ? " all" : " preferred");
    for (const Backend backend : tier.backends) {
      absl::StrAppend(&key, " ", static_cast<int>(backend));
    }
    candidates_ = context_.candidate_cache->Find(key);
  }
  if (candidates_ == nullptr) {
    candidates_ = std::make_shared<std::vector<Candidate>>(
        ListUncached(problem_, tier, all_backends, context_.platform.kernels()));
    const size_t bytes = (candidates_->size() + 1) * kBytesPerCandidate;
    if (!key.empty()) context_.candidate_cache->Insert(std::move(key), candidates_, bytes);
  }
  exclusions_.assign(candidates_->size(), nullptr);
  ApplyRules({});
}

std::vector<size_t> CandidateSet::Allowed() const {
  std::vector<size_t> allowed;
  for (size_t i = 0; i < exclusions_.size(); ++i) {
    if (exclusions_[i] == nullptr) allowed.push_back(i);
  }
  return allowed;
}

bool CandidateSet::ApplyRules(const std::vector<bool>& failed) {
  if (!context_.has_rules() || context_.reference) return false;
  const std::vector<const Rule*> before = std::exchange(
      exclusions_, context_.rules->Exclusions(device_, problem_, *candidates_, failed, entry_));
  return before != exclusions_;
}

Strings CandidateSet::ExcludingRules() const {
  Strings rules;
  for (const Rule* const rule : exclusions_) {
    if (rule != nullptr && std::ranges::count(rules, ToString(*rule)) == 0) {
      rules.push_back(ToString(*rule));
    }
  }
  return rules;
}

CandidateKey KeyOf(const Candidate& candidate) {
  return {candidate.tactic.id, candidate.provider->version()};
}

bool SameLayouts(const Candidate& a, const Candidate& b) {
  return a.tactic.inputs == b.tactic.inputs && a.tactic.outputs == b.tactic.outputs;
}

}  // namespace opserve
