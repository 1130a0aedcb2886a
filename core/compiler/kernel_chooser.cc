#include "core/compiler/kernel_chooser.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/ops/reorder.h"
#include "core/compiler/passes/non_finite.h"
#include "core/autotune/rules/algorithm_selector.h"
#include "core/compiler/candidates.h"
#include "core/compiler/ranking.h"
#include "core/runtime/turns.h"

namespace opserve {
namespace {

// About what it costs a plan to list and prepare the tactics of another backend for one op.
constexpr double kListingSeconds = 2e-3;

size_t BytesToMeasure(const Problem& problem, size_t candidates) {
  // The test data or the expected result, its copies in other layouts, and scratch memory.
  constexpr size_t kCopies = 5;
  size_t bytes = 0;
  for (const Operand& input : problem.inputs) {
    bytes += input.type.bytes() * (input.constant ? candidates + 1 : kCopies);
  }
  for (const TensorType& output : problem.outputs) bytes += output.bytes() * kCopies;
  return bytes;
}

// Ranks the candidates of one tier.
class TierRanking {
 public:
  TierRanking(const Problem& problem, const Tier& tier, const PlanContext& context)
      : problem_(problem),
        tier_(tier),
        context_(context),
        site_(tier.on_host ? context.host : context.site),
        counts_(problem.schema->tunable() && !context.reference),
        tuner_(counts_ ? context.tuner : nullptr),
        text_(tuner_ == nullptr ? "" : ToString(problem)) {
    field_ = std::make_unique<Field>(
        problem, tier, tuner_ != nullptr && tuner_->CanTime(site_.device, text_), context);
  }

  // Leaves `choices` without options if no candidate may run.
  absl::Status Rank(Choices& choices) {
    if (field_->Allowed().empty()) return absl::OkStatus();
    choices.on_host = tier_.on_host;
    if (tuner_ != nullptr) {
      do {
        ABSL_RETURN_IF_ERROR(Time(choices));
      } while (choices.options.empty() && field_->Reconsider(failed_));
      if (choices.options.empty() && !Runnable().empty()) choices.options = Borrow();
      choices.any_failed |= std::ranges::count(failed_, true) > 0;
    } else if (counts_) {
      choices.outcome = choices.later = LookupOutcome::kOff;
    }
    choices.estimated = choices.options.empty();
    if (choices.estimated) {
      choices.options = RankByDefault(problem_, Runnable(), site_.device.info());
    }
    return absl::OkStatus();
  }

  const Field& field() const { return *field_; }

 private:
  absl::Status Time(Choices& choices) {
    const std::vector<Candidate>& candidates = field_->candidates();
    const std::vector<size_t> allowed = field_->Allowed();
    const auto measure = [&](std::span<const size_t> missing) {
      std::vector<Candidate> unmeasured;
      for (const size_t index : missing) unmeasured.push_back(candidates[allowed[index]]);
      return Profile(
          problem_, unmeasured,
          {context_.platform, site_, context_.host, context_.cancellation, context_.turns});
    };
    Contest contest{
        text_, problem_.schema->family(), {}, BytesToMeasure(problem_, allowed.size()), measure};
    for (size_t i = 0; i < candidates.size(); ++i) {
      (field_->exclusion(i) == nullptr ? contest.entrants : contest.banned)
          .push_back(EntrantOf(candidates[i]));
    }
    ABSL_ASSIGN_OR_RETURN(Timings timings, tuner_->Time(site_.device, contest));
    // An earlier miss of the same op stays a miss.
    if (choices.outcome.value_or(LookupOutcome::kHit) == LookupOutcome::kHit) choices.outcome = timings.outcome;
    if (choices.later == LookupOutcome::kHit) choices.later = timings.later;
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

  // Those that are allowed, and not known to fail.
  std::vector<const Candidate*> Runnable() const {
    std::vector<const Candidate*> runnable;
    for (const size_t index : field_->Allowed()) {
      if (index < failed_.size() && failed_[index]) continue;
      runnable.push_back(&field_->candidates()[index]);
    }
    return runnable;
  }

  // Ranks by the times of the nearest tuned shape.
  std::vector<Choices::Option> Borrow() {
    const std::vector<Measurement> nearest =
        tuner_->Nearest(site_.device, problem_.schema->family(), text_);
    double best = INFINITY;
    for (const Measurement& other : nearest) {
      if (other.usable()) best = std::min(best, other.seconds);
    }
    if (std::isinf(best)) return {};
    std::vector<Choices::Option> options = RankBy(nearest);
    const double gain = options.empty() ? best : Fastest(options) - best;
    if (gain > kListingSeconds) {
      // The preferred backend comes first, so `failed_` still fits.
      field_ = std::make_unique<Field>(problem_, tier_, true, context_);
      failed_.resize(field_->candidates().size());
      field_->Reconsider(failed_);
      options = RankBy(nearest);
    }
    // Without the default's time, they may be only the slow tactics that both shapes have.
    const bool comparable = EntrantOf(*Runnable().front()).FindIn(nearest) != nullptr;
    if (!comparable && Fastest(options) > best) return {};
    for (Choices::Option& option : options) option = {option.candidate, option.seconds};
    return options;
  }

  std::vector<Choices::Option> RankBy(const std::vector<Measurement>& measurements) const {
    std::vector<TimedCandidate> timed;
    for (const Candidate* const candidate : Runnable()) {
      if (const Measurement* const found = EntrantOf(*candidate).FindIn(measurements)) {
        timed.push_back({candidate, *found});
      }
    }
    return RankByTime(timed);
  }

  static double Fastest(const std::vector<Choices::Option>& options) {
    double fastest = INFINITY;
    for (const Choices::Option& option : options) fastest = std::min(fastest, option.seconds);
    return fastest;
  }

  const Problem& problem_;
  const Tier tier_;
  const PlanContext& context_;
  const Site site_;
  const bool counts_;  // As a lookup.
  Tuner* const tuner_;
  const std::string text_;
  std::unique_ptr<Field> field_;
  std::vector<bool> failed_;  // As the field's candidates.
};

bool HasRules(const PlanContext& context) {
  return context.rules != nullptr && !context.rules->empty();
}

bool CanReorder(const TensorType& from, Layout to, const PlanContext& context) {
  const Problem problem = ReorderProblem(from, to);
  const std::vector<Tier> tiers = TiersOf(context);
  // The reference is the quickest to ask.
  return std::any_of(tiers.rbegin(), tiers.rend(), [&](const Tier& tier) {
    return !Field(problem, tier, false, context).Allowed().empty();
  });
}

// Drops the options that may need a reorder which the rules ban, unless that is all of them.
void AvoidBannedReorders(const Problem& problem, const PlanContext& context, Choices& choices) {
  const auto stranded = [&](const TensorType& type, Layout layout) {
    return !SameOrder(Layout::kPlain, layout, type.shape) &&
           !(CanReorder(type.WithLayout(Layout::kPlain), layout, context) &&
             CanReorder(type.WithLayout(layout), Layout::kPlain, context));
  };
  std::vector<Choices::Option> kept = choices.options;
  std::erase_if(kept, [&](const Choices::Option& option) {
    const Tactic& tactic = option.candidate.tactic;
    for (size_t i = 0; i < problem.inputs.size(); ++i) {
      if (!problem.inputs[i].constant && stranded(problem.input(i), tactic.inputs[i])) return true;
    }
    for (size_t i = 0; i < problem.outputs.size(); ++i) {
      if (stranded(problem.outputs[i], tactic.outputs[i])) return true;
    }
    return false;
  });
  if (!kept.empty()) choices.options = std::move(kept);
}

// Whether some rule could ban even the reference kernel of a reorder.
bool MayBanReorders(const PlanContext& context) {
  return HasRules(context) && std::ranges::any_of(context.rules->rules(), [](const Rule& rule) {
           const RuleText& text = rule.text;
           return (text.library.empty() || text.library == "reference") &&
                  (text.families.empty() ||
                   std::ranges::count(text.families, ReorderSchema().family()) > 0);
         });
}

}  // namespace

absl::StatusOr<Choices> ChooseKernels(const Problem& problem, const PlanContext& context) {
  // Rules must not move heavy work to another device, or to a kernel a hundred times as slow.
  const bool heavy = problem.schema->tunable() && !problem.fixed_layouts;
  Choices choices;
  Strings rules;
  std::vector<Tier> tiers = TiersOf(context);
  if (PadsNonFiniteFilter(problem)) tiers = {tiers.back()};  // The reference.
  for (const Tier& tier : tiers) {
    TierRanking ranking(problem, tier, context);
    ABSL_RETURN_IF_ERROR(ranking.Rank(choices));
    if (!choices.options.empty()) break;
    for (std::string& rule : ranking.field().RulesInForce()) {
      if (std::ranges::count(rules, rule) == 0) rules.push_back(std::move(rule));
    }
    if (heavy && !rules.empty()) break;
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

bool CanFuse(const Problem& problem, const PlanContext& context) {
  const Tier first = TiersOf(context).front();
  if (!context.platform.kernels().CanFuse(problem, first.backends)) return false;
  if (!HasRules(context)) return true;
  const Field field(problem, first, false, context);
  return field.candidates().empty() || !field.Allowed().empty();
}

}  // namespace opserve
