#include "core/compiler/kernel_chooser.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/compiler/candidate_set.h"
#include "core/compiler/passes/non_finite.h"
#include "core/compiler/ranking.h"
#include "core/ops/reorder.h"

namespace opserve {
namespace {

// Roughly the time to list and prepare another backend's tactics for one op. A smaller gain does
// not pay for it.
constexpr double kListingSeconds = 2e-3;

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

// Ranks the candidates of one tier by measured times, by a similar shape's, or by default.
class TierRanker {
 public:
  TierRanker(const Problem& problem, const BackendTier& tier, const CompileContext& context)
      : problem_(problem),
        tier_(tier),
        context_(context),
        site_(context.SiteOf(tier.on_host)),
        counts_as_lookup_(problem.schema->tunable() && !context.reference),
        tuner_(counts_as_lookup_ ? context.tuner : nullptr),
        text_(tuner_ == nullptr ? "" : ToString(problem)) {
    set_ = std::make_unique<CandidateSet>(
        problem, tier, tuner_ != nullptr && tuner_->CanTime(site_.device, text_), context);
  }

  // Leaves `choices` without options if no candidate may run.
  absl::Status Rank(KernelChoices& choices) {
    if (set_->Allowed().empty()) return absl::OkStatus();
    choices.on_host = tier_.on_host;
    if (tuner_ != nullptr) {
      do {
        ABSL_RETURN_IF_ERROR(Time(choices));
      } while (choices.options.empty() && set_->ApplyRules(failed_));
      if (choices.options.empty() && !Runnable().empty()) choices.options = RankByNearestShape();
      choices.any_failed |= std::ranges::count(failed_, true) > 0;
    } else if (counts_as_lookup_) {
      choices.first_lookup = choices.later_lookup = LookupOutcome::kOff;
    }
    choices.estimated = choices.options.empty();
    if (choices.estimated) {
      choices.options = RankByDefault(problem_, Runnable(), site_.device.info());
    }
    return absl::OkStatus();
  }

  const CandidateSet& set() const { return *set_; }

 private:
  absl::Status Time(KernelChoices& choices) {
    const std::vector<Candidate>& candidates = set_->candidates();
    const std::vector<size_t> allowed = set_->Allowed();
    const auto measure = [&](std::span<const size_t> missing) {
      std::vector<Candidate> unmeasured;
      for (const size_t index : missing) unmeasured.push_back(candidates[allowed[index]]);
      return Profile(
          problem_, unmeasured,
          {context_.platform, site_, context_.host, context_.cancellation, context_.timer});
    };
    TuningTask task{
        text_, problem_.schema->family(), {}, BytesToMeasure(problem_, allowed.size()), measure};
    for (size_t i = 0; i < candidates.size(); ++i) {
      (set_->exclusion(i) == nullptr ? task.candidates : task.banned)
          .push_back(KeyOf(candidates[i]));
    }
    ABSL_ASSIGN_OR_RETURN(Timings timings, tuner_->Time(site_.device, task));
    // If an earlier lookup for this op missed, the op still counts as a miss.
    constexpr LookupOutcome kHit = LookupOutcome::kHit;
    if (choices.first_lookup.value_or(kHit) == kHit) choices.first_lookup = timings.outcome;
    if (choices.later_lookup == kHit) choices.later_lookup = timings.later;
    std::vector<TimedCandidate> timed;
    failed_.resize(candidates.size());
    for (size_t i = 0; i < allowed.size(); ++i) {
      std::optional<Measurement>& measurement = timings.measurements[i];
      if (!measurement) continue;
      failed_[allowed[i]] = !measurement->usable();
      timed.push_back({&candidates[allowed[i]], *std::move(measurement)});
    }
    choices.options = RankByTime(timed);
    return absl::OkStatus();
  }

  // The candidates that the rules allow and that are not known to fail.
  std::vector<const Candidate*> Runnable() const {
    std::vector<const Candidate*> runnable;
    for (const size_t index : set_->Allowed()) {
      if (index < failed_.size() && failed_[index]) continue;
      runnable.push_back(&set_->candidates()[index]);
    }
    return runnable;
  }

  // Returns no options if no tuned shape has times that apply to this problem.
  std::vector<KernelOption> RankByNearestShape() {
    const std::vector<Measurement> nearest =
        tuner_->Nearest(site_.device, problem_.schema->family(), text_);
    double best = INFINITY;
    for (const Measurement& other : nearest) {
      if (other.usable()) best = std::min(best, other.seconds);
    }
    if (std::isinf(best)) return {};
    std::vector<KernelOption> options = RankBy(nearest);
    const double gain = options.empty() ? best : Fastest(options) - best;
    if (gain > kListingSeconds) {
      // Another backend is much faster, so list them all. The preferred backend's candidates stay
      // first, which keeps the indices of `failed_` valid.
      set_ = std::make_unique<CandidateSet>(problem_, tier_, true, context_);
      failed_.resize(set_->candidates().size());
      set_->ApplyRules(failed_);
      options = RankBy(nearest);
    }
    // If the default tactic has no time on the other shape, the two shapes may share only slow
    // tactics. The default is then the safer choice.
    const bool comparable = KeyOf(*Runnable().front()).FindIn(nearest) != nullptr;
    if (!comparable && Fastest(options) > best) return {};
    for (KernelOption& option : options) option = {option.candidate, option.seconds};
    return options;
  }

  std::vector<KernelOption> RankBy(const std::vector<Measurement>& measurements) const {
    std::vector<TimedCandidate> timed;
    for (const Candidate* const candidate : Runnable()) {
      if (const Measurement* const found = KeyOf(*candidate).FindIn(measurements)) {
        timed.push_back({candidate, *found});
      }
    }
    return RankByTime(timed);
  }

  static double Fastest(const std::vector<KernelOption>& options) {
    double fastest = INFINITY;
    for (const KernelOption& option : options) fastest = std::min(fastest, option.seconds);
    return fastest;
  }

  const Problem& problem_;
  const BackendTier tier_;
  const CompileContext& context_;
  const ExecutionSite site_;
  const bool counts_as_lookup_;  // Whether the op counts in the hit rate.
  Tuner* const tuner_;
  const std::string text_;  // The problem's, if there is a tuner.
  std::unique_ptr<CandidateSet> set_;
  std::vector<bool> failed_;  // One for each candidate in `set_`.
};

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

}  // namespace

absl::StatusOr<KernelChoices> ChooseKernels(const Problem& problem, const CompileContext& context) {
  // A rule must not silently move an expensive op to another device, or to a kernel that is a
  // hundred times slower. Such an op fails if rules exclude its whole tier.
  const bool expensive = problem.schema->tunable() && !problem.fixed_layouts;
  KernelChoices choices;
  Strings rules;
  std::vector<BackendTier> tiers = TiersOf(context);
  if (PadsNonFiniteFilter(problem)) tiers = {tiers.back()};  // Only the reference kernel.
  for (const BackendTier& tier : tiers) {
    TierRanker ranker(problem, tier, context);
    ABSL_RETURN_IF_ERROR(ranker.Rank(choices));
    if (!choices.options.empty()) break;
    for (std::string& rule : ranker.set().ExcludingRules()) {
      if (std::ranges::count(rules, rule) == 0) rules.push_back(std::move(rule));
    }
    if (expensive && !rules.empty()) break;
  }
  if (choices.options.empty()) {
    if (!rules.empty()) {
      return FailedPrecondition("no tactic is left by ", absl::StrJoin(rules, " and "), " for ",
                                ToString(problem));
    }
    ABSL_RETURN_IF_ERROR(context.platform.kernels().Reference(problem).status());
    return Internal("every kernel failed on ", ToString(problem));
  }
  if (!problem.fixed_layouts && MayBanReorders(context)) {
    AvoidBannedReorders(problem, context, choices);
  }
  choices.fallback = context.backend == Backend::kUndefined
                         ? choices.on_host != context.site.device.info().is_host()
                         : choices.options.front().candidate.backend != context.backend;
  return choices;
}

bool CanFuse(const Problem& problem, const CompileContext& context) {
  const BackendTier first = TiersOf(context).front();
  if (!context.platform.kernels().CanFuse(problem, first.backends)) return false;
  if (!context.has_rules()) return true;
  const CandidateSet set(problem, first, false, context);
  return set.candidates().empty() || !set.Allowed().empty();
}

}  // namespace opserve
