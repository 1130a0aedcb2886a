#include "core/kernel/kernel_registry.h"

#include <algorithm>
#include <utility>

namespace opserve {
namespace {

// A pointwise op's own computation is the first step of its epilogue, and does not count as fusion.
bool IsFused(const Problem& problem) {
  return problem.epilogue.size() > (problem.pointwise ? 1 : 0);
}

}  // namespace

void KernelRegistry::Add(std::string_view op, const KernelKey& key,
                         std::shared_ptr<const KernelProvider> provider) {
  entries_[op].push_back({key, std::move(provider)});
}

void KernelRegistry::Remove(const Problem& problem, const KernelProvider* provider) {
  const auto matches = [&](const Entry& entry) {
    return entry.provider.get() == provider && entry.key.dtype == problem.dtype();
  };
  std::erase_if(entries_[problem.schema->name()], matches);
  if (problem.pointwise) std::erase_if(entries_[kAnyPointwiseOp], matches);
}

void KernelRegistry::Prefer(std::string_view op, std::vector<Backend> backends) {
  // Keep earlier preferences, which may concern the backends of other devices.
  std::vector<Backend>& order = preferences_[op];
  order.insert(order.begin(), backends.begin(), backends.end());
}

std::vector<const KernelRegistry::Entry*> KernelRegistry::Match(const Problem& problem) const {
  std::vector<const Entry*> matches;
  const auto collect = [&](std::string_view op) {
    const auto found = entries_.find(op);
    if (found == entries_.end()) return;
    for (const Entry& entry : found->second) {
      if (entry.key.dtype == problem.dtype()) matches.push_back(&entry);
    }
  };
  collect(problem.schema->name());
  if (problem.pointwise) collect(kAnyPointwiseOp);
  return matches;
}

std::vector<const KernelRegistry::Entry*> KernelRegistry::MatchFast(
    const Problem& problem, std::span<const Backend> backends) const {
  if (problem.HasEmptyOperand()) return {};
  std::vector<const Entry*> matches = Match(problem);
  std::erase_if(matches, [&](const Entry* entry) {
    return entry->provider->is_reference() ||
           std::ranges::find(backends, entry->key.backend) == backends.end() ||
           (IsFused(problem) && !entry->provider->CanFuse(problem));
  });
  std::vector<Backend> order;
  if (const auto found = preferences_.find(problem.schema->name()); found != preferences_.end()) {
    order = found->second;
  }
  order.insert(order.end(), backends.begin(), backends.end());
  std::ranges::stable_sort(matches, {}, [&](const Entry* entry) {
    return std::ranges::find(order, entry->key.backend);
  });
  return matches;
}

std::vector<Candidate> KernelRegistry::List(const Problem& problem,
                                            std::span<const Backend> backends,
                                            bool all_backends) const {
  std::vector<Candidate> candidates;
  for (const Entry* entry : MatchFast(problem, backends)) {
    if (!all_backends && !candidates.empty() && candidates.back().backend != entry->key.backend) {
      break;
    }
    for (const Layout layout : kAllLayouts) {
      const bool fits = std::ranges::all_of(
          problem.outputs, [layout](const TensorType& type) { return Fits(layout, type.shape); });
      const bool offered = entry->key.layout ? entry->key.layout == layout
                                             : std::ranges::count(kCommonLayouts, layout) > 0;
      if (!fits || !offered) continue;
      for (Tactic& tactic : entry->provider->ListTactics(problem, layout)) {
        candidates.push_back({entry->provider.get(), entry->key.backend, std::move(tactic)});
      }
    }
  }
  return candidates;
}

std::vector<Candidate> KernelRegistry::List(const Problem& problem,
                                            std::span<const Backend> backends) const {
  return List(problem, backends, /*all_backends=*/true);
}

std::vector<Candidate> KernelRegistry::ListPreferred(const Problem& problem,
                                                     std::span<const Backend> backends) const {
  return List(problem, backends, /*all_backends=*/false);
}

absl::StatusOr<Candidate> KernelRegistry::Reference(const Problem& problem) const {
  for (const Entry* entry : Match(problem)) {
    if (!entry->provider->is_reference()) continue;
    std::vector<Tactic> tactics = entry->provider->ListTactics(problem, Layout::kPlain);
    if (tactics.empty()) continue;
    return Candidate{entry->provider.get(), entry->key.backend, std::move(tactics.front())};
  }
  return Unimplemented(problem.schema->name(), " has no kernel for ", Name(problem.dtype()));
}

bool KernelRegistry::CanFuse(const Problem& problem, std::span<const Backend> backends) const {
  return !MatchFast(problem, backends).empty();
}

}  // namespace opserve
