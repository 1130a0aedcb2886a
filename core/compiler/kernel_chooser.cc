#include "core/compiler/kernel_chooser.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/compiler/candidate_set.h"
#include "core/compiler/tier_ranker.h"
#include "core/ops/reorder.h"

namespace opserve {
namespace {

bool CanReorder(const TensorType& from, Layout to, const CompileContext& context) {
  const Problem problem = ReorderProblem(from, to);
  const std::vector<BackendTier> tiers = TiersOf(context);
  // Start from the last tier, since the reference kernel is the quickest to list.
  return std::any_of(tiers.rbegin(), tiers.rend(), [&](const BackendTier& tier) {
    return !CandidateSet(problem, tier, false, context).Allowed().empty();
  });
}

// Drops the options that may need a reorder which the rules ban, unless that is all of them.
void AvoidBannedReorders(const Problem& problem, const CompileContext& context,
                         KernelChoices& choices) {
  // Whether the rules ban the reorder into this layout, or the one out of it.
  const auto is_banned = [&](const TensorType& type, Layout layout) {
    return !SameOrder(Layout::kPlain, layout, type.shape) &&
           !(CanReorder(type.WithLayout(Layout::kPlain), layout, context) &&
             CanReorder(type.WithLayout(layout), Layout::kPlain, context));
  };
  std::vector<KernelOption> kept = choices.options;
  std::erase_if(kept, [&](const KernelOption& option) {
    const Tactic& tactic = option.candidate.tactic;
    for (size_t i = 0; i < problem.inputs.size(); ++i) {
      if (!problem.inputs[i].constant && is_banned(problem.input(i), tactic.inputs[i])) return true;
    }
    for (size_t i = 0; i < problem.outputs.size(); ++i) {
      if (is_banned(problem.outputs[i], tactic.outputs[i])) return true;
    }
    return false;
  });
  if (!kept.empty()) choices.options = std::move(kept);
}

// Whether some rule could ban even the reference kernel of a reorder.
bool MayBanReorders(const CompileContext& context) {
  return context.has_rules() && std::ranges::any_of(context.rules->rules(), [](const Rule& rule) {
           const RuleText& text = rule.text;
           return (text.library.empty() || text.library == "reference") &&
                  (text.families.empty() ||
                   std::ranges::count(text.families, ReorderSchema().family()) > 0);
         });
}

std::vector<BackendTier> TiersFor(const KernelQuery& query, const CompileContext& context) {
  std::vector<BackendTier> tiers = TiersOf(context);
  if (query.reference_only) tiers = {tiers.back()};
  return tiers;
}

}  // namespace

size_t BytesToMeasure(const Problem& problem, size_t candidates) {
  // Each operand exists as test data or expected result, in other layouts, and as scratch memory.
  constexpr size_t kCopies = 5;
  size_t bytes = 0;
  for (const Operand& input : problem.inputs) {
    bytes += input.type.bytes() * (input.constant ? candidates + 1 : kCopies);
  }
  for (const TensorType& output : problem.outputs) bytes += output.bytes() * kCopies;
  return bytes;
}

absl::StatusOr<KernelChoices> ChooseKernels(const KernelQuery& query,
                                            const CompileContext& context) {
  const Problem& problem = query.problem;
  // A rule must not silently move an expensive op to another device, or to a kernel that is a
  // hundred times slower. Such an op fails if rules exclude its whole tier.
  const bool expensive = problem.schema->tunable() && !problem.fixed_layouts;
  KernelChoices choices;
  Strings rules;
  for (const BackendTier& tier : TiersFor(query, context)) {
    TierRanker ranker(query, tier, context);
    ranker.Rank(choices);
    if (!choices.options.empty()) break;
    for (std::string& rule : ranker.set().ExcludingRules()) {
      if (std::ranges::count(rules, rule) == 0) rules.push_back(std::move(rule));
    }
    if (expensive && !rules.empty()) break;
  }
  if (choices.options.empty()) {
    if (!rules.empty()) {
      return FailedPrecondition("no tactic is left by ", absl::StrJoin(rules, " and "), " for ",
                                query.text);
    }
    ABSL_RETURN_IF_ERROR(context.platform.kernels().Reference(problem).status());
    return Internal("every kernel failed on ", query.text);
  }
  if (!problem.fixed_layouts && MayBanReorders(context)) {
    AvoidBannedReorders(problem, context, choices);
  }
  choices.fallback = context.backend == Backend::kUndefined
                         ? choices.on_host != context.site.device.info().is_host()
                         : choices.options.front().candidate.backend != context.backend;
  return choices;
}

Contenders FindContenders(const KernelQuery& query, const CompileContext& context) {
  KernelChoices choices;
  for (const BackendTier& tier : TiersFor(query, context)) {
    TierRanker ranker(query, tier, context);
    ranker.Rank(choices);
    if (choices.lookup && choices.lookup->can_be_measured()) {
      return {ranker.Allowed(), tier.on_host, *choices.lookup};
    }
    if (!choices.options.empty()) break;
  }
  return {};
}

bool CanFuse(const Problem& problem, const CompileContext& context) {
  const BackendTier first = TiersOf(context).front();
  if (!context.platform.kernels().CanFuse(problem, first.backends)) return false;
  if (!context.has_rules()) return true;
  const CandidateSet set(problem, first, false, context);
  return set.candidates().empty() || !set.Allowed().empty();
}

}  // namespace opserve
