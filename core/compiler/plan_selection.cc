#include "core/compiler/plan_selection.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/hash.h"

namespace opserve {
namespace {

constexpr int kMinTunableSteps = 8;
// Slower plans would take too long to time.
constexpr double kMaxRunSeconds = 1;
// A plan has to beat the default one by this much.
constexpr double kMinGain = 0.01;
// Change this when the alternatives are derived differently, so that their cached times lapse.
constexpr std::string_view kRevision = "2";

std::string CacheKeyOf(const BoundGraph& graph) {
  std::string steps;
  for (const BoundNode& node : graph.nodes) {
    absl::StrAppend(&steps, node.op->query.text, " ", absl::StrJoin(node.inputs, ","), "\n");
  }
  return absl::StrCat("plan steps=", graph.nodes.size(),
                      " digest=", absl::Hex(Checksum(steps), absl::kZeroPad16));
}

size_t BytesToMeasure(const BoundGraph& graph, size_t plans) {
  size_t weights = 0;
  size_t largest = 0;
  for (const BoundValue& value : graph.values) {
    weights += value.constant == nullptr ? 0 : value.type->bytes();
    largest = std::max(largest, value.type->bytes());
  }
  return plans * weights + 3 * largest;
}

// A plan that rests on ranges is not timed, since a shape that has no entries of its own is rare.
bool IsWorthTiming(const BoundGraph& graph, const LayoutChoice& choice,
                   const CompileContext& context) {
  const auto tunable = [](const BoundNode& node) { return node.problem().schema->tunable(); };
  return context.timings != nullptr && context.site.device.info().is_host() &&
         choice.seconds < kMaxRunSeconds && graph.all_exact() &&
         std::ranges::count_if(graph.nodes, tunable) >= kMinTunableSteps;
}

// A new rule must take effect without new measurements. One that excludes a tactic may change the
// alternatives, so that their cached times no longer apply.
bool AnyExcluded(BoundGraph& graph, std::span<const KernelAssignment> alternatives,
                 const CompileContext& context) {
  if (!context.has_rules()) return false;
  for (const KernelAssignment& alternative : alternatives) {
    for (const Reorder& reorder : alternative.layouts.reorders) {
      if (!AddReorderOp(reorder, graph, WithoutTimings(context)).ok()) return true;
    }
  }
  return std::ranges::any_of(graph.ops, [](const auto& op) { return op->choices.any_excluded; });
}

absl::StatusOr<KernelAssignment> WithDefaults(BoundGraph& graph, const ReorderTimes& reorders,
                                              KernelAssignment assignment,
                                              const CompileContext& context) {
  for (BoundNode& node : assignment.nodes) {
    const KernelChoices& choices = node.op->choices;
    if (!node.problem().schema->tunable() || choices.options.empty()) continue;
    // Without timings, ChooseKernels could pick a tactic that has failed verification.
    if (choices.any_failed || node.op->query.reference_only) continue;
    ABSL_ASSIGN_OR_RETURN(node.op, graph.AddDefaultsOf(*node.op, context));
  }
  assignment.layouts = ChooseLayouts(
      graph, assignment.nodes, [&](const Reorder& reorder) { return reorders.Seconds(reorder); });
  return assignment;
}

KernelAssignment InOneLayout(const BoundGraph& graph, const ReorderTimes& reorders,
                             KernelAssignment assignment) {
  const auto seconds = [&](const Reorder& reorder) { return reorders.Seconds(reorder); };
  std::vector<LayoutChoice> choices;
  for (const Layout layout : kCommonLayouts) {
    choices.push_back(ChooseLayouts(graph, assignment.nodes, seconds, layout));
  }
  assignment.layouts = std::ranges::min(choices, {}, &LayoutChoice::seconds);
  return assignment;
}

// The chosen candidate of each node that runs a kernel.
std::vector<const Candidate*> ChosenIn(const KernelAssignment& assignment) {
  std::vector<const Candidate*> chosen;
  for (size_t i = 0; i < assignment.nodes.size(); ++i) {
    const std::vector<KernelOption>& options = assignment.nodes[i].op->choices.options;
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

absl::StatusOr<std::optional<PlanAlternatives>> SelectFastestPlan(BoundGraph& graph,
                                                                  const ReorderTimes& reorders,
                                                                  const CompileContext& context,
                                                                  KernelAssignment& assignment) {
  if (!IsWorthTiming(graph, assignment.layouts, context)) return std::nullopt;
  PlanAlternatives plans{CacheKeyOf(graph)};
  const auto add = [&](const std::string& name, KernelAssignment alternative) {
    const auto same = [&](const auto& other) { return HaveSameTactics(other, alternative); };
    const auto known = std::ranges::find_if(plans.assignments, same);
    const size_t index = known - plans.assignments.begin();
    if (known != plans.assignments.end()) return index;
    plans.keys.push_back({"plan/" + name, VersionOf(alternative)});
    plans.assignments.push_back(std::move(alternative));
    return index;
  };
  add("fastest_steps", assignment);
  add("one_layout", InOneLayout(graph, reorders, assignment));
  ABSL_ASSIGN_OR_RETURN(KernelAssignment defaults,
                        WithDefaults(graph, reorders, assignment, context));
  const size_t baseline = add("defaults", std::move(defaults));
  if (AnyExcluded(graph, plans.assignments, context)) return std::nullopt;

  const std::string& device = context.site.device.info().fingerprint;
  const TuningCache::Entry entry = context.timings->Find(device, plans.text);
  plans.lookup.range = plans.lookup.entry = EntryIdOf(device, plans.text);
  Floats seconds;
  for (const CandidateKey& key : plans.keys) {
    if (const Measurement* const found = key.FindIn(entry.measurements)) {
      seconds.push_back(found->seconds);
    }
  }
  if (seconds.size() == plans.keys.size()) {
    size_t chosen = std::ranges::min_element(seconds) - seconds.begin();
    plans.lookup.untimed = std::ranges::max(seconds) >= kUntimed;
    if (plans.lookup.untimed || seconds[chosen] > (1 - kMinGain) * seconds[baseline])
      chosen = baseline;
    assignment = plans.assignments[chosen];
    if (!plans.lookup.untimed) {
      plans.default_seconds = seconds[baseline];
      plans.chosen_seconds = seconds[chosen];
    }
  } else {
    plans.lookup.outcome =
        context.timings->ReasonFor(plans.lookup.entry, MissReason(entry, plans.keys, {}));
    plans.lookup.bytes_to_measure = BytesToMeasure(graph, plans.keys.size());
  }
  return plans;
}

}  // namespace opserve
