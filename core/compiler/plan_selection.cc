#include "core/compiler/plan_selection.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/autotune/selector.h"
#include "core/autotune/test_data.h"
#include "core/base/hash.h"

namespace opserve {
namespace {

constexpr int kMinRounds = 5;
constexpr int kMaxRounds = 15;
constexpr double kBudgetSeconds = 1;
constexpr int kMinTunableSteps = 8;
// Slower plans are not timed, because requests would wait behind each timed run.
constexpr double kMaxRunSeconds = 0.1;
// Change this when the alternatives are derived differently, so that their cached times lapse.
constexpr std::string_view kRevision = "1";

CompileContext WithoutTuner(CompileContext context) {
  context.tuner = nullptr;
  return context;
}

std::string CacheKeyOf(const TypedGraph& graph) {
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

absl::StatusOr<std::vector<Measurement>> TimePlans(const TypedGraph& graph,
                                                   std::span<const Plan> plans,
                                                   const CompileContext& context) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> feeds,
                        MakeFeeds(graph, context.platform.allocator()));
  std::vector<Measurement> measurements(plans.size());
  std::vector<Floats> samples(plans.size());
  const double end = context.timer->busy_seconds() + kBudgetSeconds;
  for (int round = 0; round < kMaxRounds; ++round) {
    if (round >= kMinRounds && context.timer->busy_seconds() > end) break;
    // Each plan runs twice, and only the second run counts. The first brings its weights into the
    // caches, where steady traffic would keep them.
    for (size_t run = 0; run < 2 * plans.size(); ++run) {
      const size_t i = run / 2;
      const absl::StatusOr<double> seconds = context.timer->TimePlan(plans[i], feeds);
      // A graph that rejects synthetic inputs does so with every plan, so report a tie.
      if (absl::IsInvalidArgument(seconds.status()) || absl::IsOutOfRange(seconds.status())) {
        return measurements;
      }
      ABSL_RETURN_IF_ERROR(seconds.status());
      if (run % 2 == 1) samples[i].push_back(*seconds);
    }
  }
  for (size_t i = 0; i < plans.size(); ++i) Summarize(std::move(samples[i]), measurements[i]);
  return measurements;
}

// Returns the index of the fastest alternative, or 0 if some of them are not measured yet.
absl::StatusOr<size_t> FindFastest(const TypedGraph& graph, BuildPlanFn build,
                                   std::span<const KernelAssignment> alternatives,
                                   const std::vector<CandidateKey>& keys,
                                   const CompileContext& context) {
  const auto measure =
      [&](std::span<const size_t> missing) -> absl::StatusOr<std::vector<Measurement>> {
    // One measurement cannot start another, so reorders take their default tactics.
    const CompileContext untuned = WithoutTuner(context);
    std::vector<Plan> plans;
    for (const size_t index : missing) {
      ABSL_ASSIGN_OR_RETURN(plans.emplace_back(), build(alternatives[index], untuned));
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<Measurement> measurements, TimePlans(graph, plans, context));
    for (size_t i = 0; i < missing.size(); ++i) {
      measurements[i].tactic = keys[missing[i]].id;
      measurements[i].version = keys[missing[i]].version;
    }
    return measurements;
  };
  const TuningTask task = {CacheKeyOf(graph), "plan", keys,
                           BytesToMeasure(graph, alternatives.size()), measure};
  ABSL_ASSIGN_OR_RETURN(const Timings timings, context.tuner->Time(context.site.device, task));
  std::vector<Measurement> measurements;
  for (const std::optional<Measurement>& measurement : timings.measurements) {
    if (!measurement) return 0;
    measurements.push_back(*measurement);
  }
  return std::ranges::min_element(measurements, {}, &Measurement::seconds) - measurements.begin();
}

bool IsWorthTiming(const TypedGraph& graph, const LayoutChoice& choice,
                   const CompileContext& context) {
  const auto tunable = [](const TypedNode& node) { return node.problem.schema->tunable(); };
  return context.tuner != nullptr && context.tuner->all_measured() &&
         context.site.device.info().is_host() && choice.seconds < kMaxRunSeconds &&
         std::ranges::count_if(graph.nodes, tunable) >= kMinTunableSteps;
}

// A new rule must take effect without new measurements. One that excludes a tactic may change the
// alternatives, so that their cached times no longer apply.
bool AnyExcluded(const TypedGraph& graph, std::span<const KernelAssignment> alternatives,
                 const CompileContext& context) {
  if (!context.has_rules()) return false;
  for (const KernelAssignment& alternative : alternatives) {
    for (const Reorder& reorder : alternative.layouts.reorders) {
      if (!ChooseKernels(ProblemOf(reorder, graph), WithoutTuner(context)).ok()) return true;
    }
  }
  return context.excluded_by_rule == nullptr || *context.excluded_by_rule;
}

absl::StatusOr<KernelAssignment> WithDefaults(const TypedGraph& graph, const ReorderTimes& reorders,
                                              KernelAssignment assignment,
                                              const CompileContext& context) {
  for (size_t i = 0; i < assignment.choices.size(); ++i) {
    const Problem& problem = graph.nodes[i].problem;
    KernelChoices& choices = assignment.choices[i];
    if (!problem.schema->tunable() || choices.options.empty()) continue;
    // Without the tuner, ChooseKernels could pick a tactic that has failed verification.
    if (choices.any_failed) continue;
    ABSL_ASSIGN_OR_RETURN(KernelChoices defaults, ChooseKernels(problem, WithoutTuner(context)));
    choices.options = std::move(defaults.options);
  }
  assignment.layouts =
      ChooseLayouts(graph, assignment.LayoutOptions(graph),
                    [&](const Reorder& reorder) { return reorders.Seconds(reorder); });
  return assignment;
}

KernelAssignment InOneLayout(const TypedGraph& graph, const ReorderTimes& reorders,
                             KernelAssignment assignment) {
  const std::vector<std::vector<LayoutOption>> options = assignment.LayoutOptions(graph);
  const auto seconds = [&](const Reorder& reorder) { return reorders.Seconds(reorder); };
  std::vector<LayoutChoice> choices;
  for (const Layout layout : kCommonLayouts) {
    choices.push_back(ChooseLayouts(graph, options, seconds, layout));
  }
  assignment.layouts = std::ranges::min(choices, {}, &LayoutChoice::seconds);
  return assignment;
}

// The chosen candidate of each node that runs a kernel.
std::vector<const Candidate*> ChosenIn(const KernelAssignment& assignment) {
  std::vector<const Candidate*> chosen;
  for (size_t i = 0; i < assignment.choices.size(); ++i) {
    const std::vector<KernelOption>& options = assignment.choices[i].options;
    if (!options.empty()) chosen.push_back(&options[assignment.layouts.options[i]].candidate);
  }
  return chosen;
}

// The version changes whenever that of a library used by the plan does.
std::string VersionOf(const KernelAssignment& assignment) {
  std::set<std::string> versions;
  for (const Candidate* chosen : ChosenIn(assignment)) versions.insert(chosen->provider->version());
  return absl::StrCat(kRevision, "+", absl::StrJoin(versions, "+"));
}

bool HaveSameTactics(const KernelAssignment& a, const KernelAssignment& b) {
  const auto same = [](auto* x, auto* y) { return x->tactic.id == y->tactic.id; };
  return std::ranges::equal(ChosenIn(a), ChosenIn(b), same);
}

}  // namespace

absl::Status SelectFastestPlan(const TypedGraph& graph, const ReorderTimes& reorders,
                               BuildPlanFn build, const CompileContext& context,
                               KernelAssignment& assignment) {
  if (!IsWorthTiming(graph, assignment.layouts, context)) return absl::OkStatus();
  std::vector<KernelAssignment> alternatives;
  std::vector<CandidateKey> keys;
  const auto add = [&](const std::string& name, KernelAssignment alternative) {
    const auto same = [&](const auto& other) { return HaveSameTactics(other, alternative); };
    if (std::ranges::any_of(alternatives, same)) return;
    keys.push_back({"plan/" + name, VersionOf(alternative)});
    alternatives.push_back(std::move(alternative));
  };
  add("fastest_steps", assignment);
  add("one_layout", InOneLayout(graph, reorders, assignment));
  ABSL_ASSIGN_OR_RETURN(KernelAssignment defaults,
                        WithDefaults(graph, reorders, assignment, context));
  add("defaults", std::move(defaults));
  if (alternatives.size() == 1 || AnyExcluded(graph, alternatives, context))
    return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const size_t winner,
                        FindFastest(graph, build, alternatives, keys, context));
  assignment = std::move(alternatives[winner]);
  return absl::OkStatus();
}

}  // namespace opserve
