#include "core/compiler/plan_contest.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "core/base/stopwatch.h"
#include "core/autotune/rules/algorithm_selector.h"
#include "core/runtime/turns.h"
#include "core/autotune/selector.h"
#include "core/autotune/test_data.h"

namespace opserve {
namespace {

constexpr int kLeastRounds = 5;
constexpr int kMostRounds = 15;
constexpr double kBudgetSeconds = 1;
constexpr int kLeastSteps = 8;
// Requests wait behind each timed run.
constexpr double kLongestRunSeconds = 0.1;
// It changes with the rules by which the named plans are made.
constexpr std::string_view kRevision = "1";

PlanContext WithoutTuner(PlanContext context) {
  context.tuner = nullptr;
  return context;
}

std::string TextOf(const TypedGraph& graph) {
  std::string steps;
  for (const TypedNode& node : graph.nodes) {
    absl::StrAppend(&steps, ToString(node.problem), " ", absl::StrJoin(node.inputs, ","), "\n");
  }
  return absl::StrCat("plan steps=", graph.nodes.size(),
                      " digest=", absl::Hex(Checksum(steps), absl::kZeroPad16));
}

size_t BytesToMeasure(const TypedGraph& graph, size_t plans) {
  size_t weights = 0;
  size_t largest = 0;
  for (const TypedValue& value : graph.values) {
    weights += value.constant ? value.type.bytes() : 0;
    largest = std::max(largest, value.type.bytes());
  }
  return plans * weights + 3 * largest;
}

absl::StatusOr<std::vector<Tensor>> MakeFeeds(const TypedGraph& graph, HostAllocator& allocator) {
  std::vector<Tensor> feeds;
  for (const ValueId input : graph.inputs) {
    ABSL_ASSIGN_OR_RETURN(const Tensor feed,
                          Tensor::Allocate(graph.values[input].type, allocator, "tuning"));
    if (IsFloat(feed.type().dtype)) {
      FillWithTestData(feed, feeds.size());
    } else {
      std::fill_n(feed.data(), feed.type().bytes(), std::byte{0});  // The safest index.
    }
    feeds.push_back(feed);
  }
  return feeds;
}

absl::StatusOr<std::vector<Measurement>> Race(const TypedGraph& graph, std::span<const Plan> plans,
                                              const PlanContext& context) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> feeds,
                        MakeFeeds(graph, context.platform.allocator()));
  std::vector<Measurement> measurements(plans.size());
  std::vector<Floats> samples(plans.size());
  const double end = context.turns->seconds_lent() + kBudgetSeconds;
  for (int round = 0; round < kMostRounds; ++round) {
    if (round >= kLeastRounds && context.turns->seconds_lent() > end) break;
    // Each plan runs twice. The first run brings its weights as near as steady serving does.
    for (size_t turn = 0; turn < 2 * plans.size(); ++turn) {
      const size_t i = turn / 2;
      const absl::StatusOr<double> seconds =
          context.turns->Sample([&](Worker& worker) -> absl::StatusOr<double> {
            const Stopwatch watch;
            ABSL_RETURN_IF_ERROR(
                worker.Run(plans[i], feeds, context.cancellation, nullptr).status());
            return watch.seconds();
          });
      // A graph that refuses made-up inputs does so under every plan, and then they tie.
      if (absl::IsInvalidArgument(seconds.status()) || absl::IsOutOfRange(seconds.status())) {
        return measurements;
      }
      ABSL_RETURN_IF_ERROR(seconds.status());
      if (turn % 2 == 1) samples[i].push_back(*seconds);
    }
  }
  for (size_t i = 0; i < plans.size(); ++i) Summarize(std::move(samples[i]), measurements[i]);
  return measurements;
}

// Returns the position of the fastest, or 0 while nothing is measured.
absl::StatusOr<size_t> Decide(const PlanQuestion& question, std::span<const Draft> rivals,
                              const std::vector<Entrant>& entrants, const PlanContext& context) {
  const auto measure =
      [&](std::span<const size_t> missing) -> absl::StatusOr<std::vector<Measurement>> {
    // One measurement cannot start another, so reorders take their default tactics.
    const PlanContext untuned = WithoutTuner(context);
    std::vector<Plan> plans;
    for (const size_t index : missing) {
      ABSL_ASSIGN_OR_RETURN(plans.emplace_back(), question.build(rivals[index], untuned));
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<Measurement> measurements,
                          Race(question.graph, plans, context));
    for (size_t i = 0; i < missing.size(); ++i) {
      measurements[i].tactic = entrants[missing[i]].id;
      measurements[i].version = entrants[missing[i]].version;
    }
    return measurements;
  };
  const Contest contest = {TextOf(question.graph), "plan", entrants,
                           BytesToMeasure(question.graph, rivals.size()), measure};
  ABSL_ASSIGN_OR_RETURN(const Timings timings, context.tuner->Time(context.site.device, contest));
  std::vector<Measurement> measurements;
  for (const std::optional<Measurement>& measurement : timings.measurements) {
    if (!measurement) return 0;
    measurements.push_back(*measurement);
  }
  return std::ranges::min_element(measurements, {}, &Measurement::seconds) - measurements.begin();
}

bool IsWorthAContest(const TypedGraph& graph, const LayoutChoice& choice,
                     const PlanContext& context) {
  const auto tunable = [](const TypedNode& node) { return node.problem.schema->tunable(); };
  return context.tuner != nullptr && context.tuner->settled() &&
         context.site.device.info().is_host() && choice.seconds < kLongestRunSeconds &&
         std::ranges::count_if(graph.nodes, tunable) >= kLeastSteps;
}

// A new rule must take effect with no new measurement, and one that binds may change the rivals.
bool DoesARuleBind(const TypedGraph& graph, std::span<const Draft> rivals,
                   const PlanContext& context) {
  if (context.rules == nullptr || context.rules->empty()) return false;
  for (const Draft& rival : rivals) {
    for (const Reorder& reorder : rival.layouts.reorders) {
      if (!ChooseKernels(ProblemOf(reorder, graph), WithoutTuner(context)).ok()) return true;
    }
  }
  return context.ruled == nullptr || *context.ruled;
}

absl::StatusOr<Draft> WithDefaults(const PlanQuestion& question, Draft draft,
                                   const PlanContext& context) {
  for (size_t i = 0; i < draft.choices.size(); ++i) {
    const Problem& problem = question.graph.nodes[i].problem;
    Choices& choices = draft.choices[i];
    if (!problem.schema->tunable() || choices.options.empty()) continue;
    // Only the tuner knows which tactics have failed their checks.
    if (choices.any_failed) continue;
    ABSL_ASSIGN_OR_RETURN(Choices defaults, ChooseKernels(problem, WithoutTuner(context)));
    choices.options = std::move(defaults.options);
  }
  draft.layouts =
      ChooseLayouts(question.graph, draft.LayoutOptions(question.graph),
                    [&](const Reorder& reorder) { return question.reorders.Seconds(reorder); });
  return draft;
}

Draft InOneLayout(const PlanQuestion& question, Draft draft) {
  const std::vector<std::vector<LayoutOption>> options = draft.LayoutOptions(question.graph);
  const auto seconds = [&](const Reorder& reorder) { return question.reorders.Seconds(reorder); };
  std::vector<LayoutChoice> choices;
  for (const Layout layout : kCommonLayouts) {
    choices.push_back(ChooseLayouts(question.graph, options, seconds, layout));
  }
  draft.layouts = std::ranges::min(choices, {}, &LayoutChoice::seconds);
  return draft;
}

// It changes with that of any library whose kernels the plan runs.
std::string VersionOf(const Draft& draft) {
  std::set<std::string> versions;
  for (size_t i = 0; i < draft.choices.size(); ++i) {
    const std::vector<Choices::Option>& options = draft.choices[i].options;
    if (!options.empty())
      versions.insert(options[draft.layouts.options[i]].candidate.provider->version());
  }
  return absl::StrCat(kRevision, "+", absl::StrJoin(versions, "+"));
}

bool HaveSameTactics(const Draft& a, const Draft& b) {
  for (size_t i = 0; i < a.choices.size(); ++i) {
    if (a.choices[i].options.empty()) continue;
    const auto id = [i](const Draft& draft) -> const std::string& {
      return draft.choices[i].options[draft.layouts.options[i]].candidate.tactic.id;
    };
    if (id(a) != id(b)) return false;
  }
  return true;
}

}  // namespace

absl::Status ConfirmPlan(const PlanQuestion& question, const PlanContext& context, Draft& draft) {
  if (!IsWorthAContest(question.graph, draft.layouts, context)) return absl::OkStatus();
  std::vector<Draft> rivals;
  std::vector<Entrant> entrants;
  const auto enter = [&](const std::string& name, Draft rival) {
    const auto same = [&](const Draft& other) { return HaveSameTactics(other, rival); };
    if (std::ranges::any_of(rivals, same)) return;
    entrants.push_back({"plan/" + name, VersionOf(rival)});
    rivals.push_back(std::move(rival));
  };
  enter("fastest_steps", draft);
  enter("one_layout", InOneLayout(question, draft));
  ABSL_ASSIGN_OR_RETURN(Draft defaults, WithDefaults(question, draft, context));
  enter("defaults", std::move(defaults));
  if (rivals.size() == 1 || DoesARuleBind(question.graph, rivals, context)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const size_t winner, Decide(question, rivals, entrants, context));
  draft = std::move(rivals[winner]);
  return absl::OkStatus();
}

}  // namespace opserve
