#include "core/compiler/candidates.h"

#include <algorithm>
#include <utility>

#include "core/kernel/preferred_tactics.h"
#include "core/autotune/rules/algorithm_selector.h"

namespace opserve {
namespace {

std::vector<Candidate> ListAnew(const Problem& problem, const Tier& tier, bool whole,
                                const KernelRegistry& kernels) {
  if (!tier.backends.empty()) {
    return whole ? kernels.List(problem, tier.backends)
                 : ListPreferred(kernels, problem, tier.backends);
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

std::vector<Tier> TiersOf(const PlanContext& context) {
  const Tier reference{{}, true};
  if (context.reference) return {reference};
  const DeviceInfo& device = context.site.device.info();
  std::vector<Tier> tiers;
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

Field::Field(const Problem& problem, const Tier& tier, bool whole, const PlanContext& context)
    : problem_(problem),
      context_(context),
      device_((tier.on_host ? context.host : context.site).device.info()) {
  whole = whole || MayBePinned(problem, context.rules);
  List(tier, whole);
  if (!whole && !candidates_->empty() && Allowed().empty()) List(tier, true);
}

void Field::List(const Tier& tier, bool whole) {
  constexpr size_t kBytesPerCandidate = 256;
  std::string key;
  candidates_ = nullptr;
  if (context_.lists != nullptr && problem_.schema->tunable()) {
    key = absl::StrCat(ToString(problem_), whole ? " all" : " preferred");
    for (const Backend backend : tier.backends) {
      absl::StrAppend(&key, " ", static_cast<int>(backend));
    }
    candidates_ = context_.lists->Find(key);
  }
  if (candidates_ == nullptr) {
    candidates_ = std::make_shared<std::vector<Candidate>>(
        ListAnew(problem_, tier, whole, context_.platform.kernels()));
    const size_t bytes = (candidates_->size() + 1) * kBytesPerCandidate;
    if (!key.empty()) context_.lists->Insert(std::move(key), candidates_, bytes);
  }
  exclusions_.assign(candidates_->size(), nullptr);
  Reconsider({});
}

std::vector<size_t> Field::Allowed() const {
  std::vector<size_t> allowed;
  for (size_t i = 0; i < exclusions_.size(); ++i) {
    if (exclusions_[i] == nullptr) allowed.push_back(i);
  }
  return allowed;
}

bool Field::Reconsider(const std::vector<bool>& failed) {
  if (context_.rules == nullptr || context_.rules->empty() || context_.reference) return false;
  const std::vector<const Rule*> before = std::exchange(
      exclusions_, context_.rules->Exclusions(device_, problem_, *candidates_, failed));
  if (context_.ruled != nullptr && Allowed().size() < exclusions_.size()) *context_.ruled = true;
  return before != exclusions_;
}

Strings Field::RulesInForce() const {
  Strings rules;
  for (const Rule* const rule : exclusions_) {
    if (rule != nullptr && std::ranges::count(rules, ToString(*rule)) == 0) {
      rules.push_back(ToString(*rule));
    }
  }
  return rules;
}

Entrant EntrantOf(const Candidate& candidate) {
  return {candidate.tactic.id, candidate.provider->version()};
}

bool SameLayouts(const Candidate& a, const Candidate& b) {
  return a.tactic.inputs == b.tactic.inputs && a.tactic.outputs == b.tactic.outputs;
}

}  // namespace opserve
