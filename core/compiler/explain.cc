#include "core/compiler/explain.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/autotune/cache/tuning_cache.h"
#include "core/compiler/candidate_set.h"

namespace opserve {
namespace {

using Row = Explanation::Candidate;

std::string LayoutsOf(const Tactic& tactic) {
  const auto name = [](std::string* out, Layout layout) { absl::StrAppend(out, Name(layout)); };
  return absl::StrCat(absl::StrJoin(tactic.inputs, ",", name), " -> ",
                      absl::StrJoin(tactic.outputs, ",", name));
}

bool MayRun(const Row& row) { return row.banned_by.empty() && row.measurement.usable(); }
bool IsTimed(const Row& row) { return row.measured && MayRun(row); }

double Ratio(const Row& row, const Row& to) {
  return row.measurement.seconds / std::max(to.measurement.seconds, 1e-12);
}

// Adds a row for each candidate that has none yet. Returns whether any of `set` may run.
bool AddRows(CandidateSet set, const std::vector<Measurement>& known, std::vector<Row>& rows) {
  std::vector<Row> added;
  std::vector<bool> failed;
  for (const Candidate& candidate : set.candidates()) {
    const CandidateKey key = KeyOf(candidate);
    const Measurement* const found = key.FindIn(known);
    added.push_back({found == nullptr ? Measurement{key.id, key.version} : *found,
                     found != nullptr && !found->untimed(), LayoutsOf(candidate.tactic)});
    failed.push_back(!added.back().measurement.usable());
  }
  set.ApplyRules(failed);
  for (size_t i = 0; i < added.size(); ++i) {
    if (const Rule* const rule = set.exclusion(i)) added[i].banned_by = ToString(*rule);
    const std::string& tactic = added[i].measurement.tactic;
    const auto same = [&](const Row& row) { return row.measurement.tactic == tactic; };
    if (std::ranges::none_of(rows, same)) rows.push_back(added[i]);
  }
  return std::ranges::any_of(added, MayRun);
}

std::string VerdictOn(const Row& row, const std::vector<Row>& rows) {
  if (!row.banned_by.empty()) return "excluded by " + row.banned_by;
  if (!row.measurement.usable()) return "failed: " + row.measurement.failure;
  if (row.wins) return row.measured ? "wins in its layouts" : "runs in its layouts, unmeasured";
  if (row.measurement.untimed()) return "not timed, because the machine was busy";
  if (!row.measured) return "not measured";
  const auto winner = std::ranges::find_if(rows, [&](const Row& other) {
    return other.wins && other.measured && other.layouts == row.layouts;
  });
  if (winner == rows.end()) return "its layouts are not used";
  if (Ratio(row, *winner) < 1) return "beats the default of its layouts by less than the noise";
  return absl::StrFormat("takes %.2f times as long as the winner in its layouts",
                         Ratio(row, *winner));
}

// `rows` must be sorted by time already.
std::string WhyItWins(const Row& winner, const std::vector<Row>& rows, bool tuned,
                      bool from_nearest_shape) {
  const auto excluded = std::ranges::find_if(rows, [&](const Row& row) {
    return !row.banned_by.empty() && (!winner.measured || !row.measured || Ratio(row, winner) < 1);
  });
  const std::string rules = excluded == rows.end()
                                ? ""
                                : absl::StrCat("; ", excluded->measurement.tactic,
                                               " is excluded by ", excluded->banned_by);
  if (!winner.measured) {
    if (!tuned) return "it is the default, and nothing is tuned here" + rules;
    return (from_nearest_shape ? "the problem is not tuned, and it won on the nearest shape that is"
                               : "the problem is not tuned, and it is the default") +
           rules;
  }
  const auto next =
      std::ranges::find_if(rows, [&](const Row& row) { return &row != &winner && IsTimed(row); });
  if (next == rows.end()) return "no other tactic is measured and may run" + rules;
  if (Ratio(*next, winner) < 1) {
    return absl::StrCat("it is a default, and ", next->measurement.tactic,
                        " is faster by less than the noise", rules);
  }
  return absl::StrFormat("it is the fastest: the runner-up, %s, takes %.2f times as long%s",
                         next->measurement.tactic, Ratio(*next, winner), rules);
}

FreeSizes VariableSizes(const Problem& problem) {
  FreeSizes free;
  for (const Operand& input : problem.inputs)
    free.insert(free.end(), input.type.rank(), !input.constant);
  for (const TensorType& output : problem.outputs) free.insert(free.end(), output.rank(), true);
  return free;
}

}  // namespace

Explanation ExplainEntry(const CacheEntry& entry) {
  Explanation explanation{entry.device, entry.problem, entry.family};
  std::vector<Row>& rows = explanation.candidates;
  size_t rounded_ops = 0;
  for (const Measurement& measurement : entry.measurements) {
    if (measurement.tactic.starts_with("budget/op(")) {
      ++rounded_ops;
    } else {
      rows.push_back({measurement, !measurement.untimed(), "-"});
    }
  }
  std::ranges::stable_sort(
      rows, {}, [](const Row& row) { return std::pair(!MayRun(row), row.measurement.seconds); });
  explanation.why = "nothing in it is timed and usable";
  if (!rows.empty() && IsTimed(rows.front())) {
    rows.front().wins = true;
    explanation.winner = rows.front().measurement.tactic;
    explanation.why = "it was the fastest when the alternatives were timed as a whole";
    if (rounded_ops > 0)
      absl::StrAppend(&explanation.why, "; the choice rounds ", rounded_ops, " ops");
  }
  for (Row& row : rows)
    row.verdict = absl::StrReplaceAll(VerdictOn(row, rows), {{" in its layouts", ""}});
  return explanation;
}

absl::StatusOr<Explanation> Explain(const Problem& problem, const CompileContext& context) {
  const KernelQuery query(problem, VariableSizes(problem));
  Explanation explanation{context.site.device.info().name(), query.text, FamilyOf(*problem.schema)};
  const absl::StatusOr<KernelChoices> choices = ChooseKernels(query, context);
  const bool by_range = choices.ok() && choices->lookup && choices->lookup->by_range;
  const std::string& entry = by_range ? choices->timed_on : query.text;
  if (!choices.ok() && !absl::IsFailedPrecondition(choices.status())) return choices.status();
  std::vector<Row>& rows = explanation.candidates;
  for (const BackendTier& tier : TiersOf(context)) {
    const std::string& device = context.SiteOf(tier.on_host).device.info().fingerprint;
    std::vector<Measurement> known;
    if (context.timings != nullptr) known = context.timings->Find(device, entry).measurements;
    if (AddRows(CandidateSet(problem, tier, true, context, entry), known, rows)) break;
    if (!choices.ok() && !rows.empty()) break;
  }
  std::ranges::stable_sort(rows, {}, [](const Row& row) {
    return std::pair(!MayRun(row),
                     row.measured && row.measurement.usable() ? row.measurement.seconds : INFINITY);
  });
  explanation.why = choices.status().message();
  if (choices.ok()) {
    const auto fastest = std::ranges::min_element(choices->options, {}, &KernelOption::seconds);
    explanation.winner = fastest->candidate.tactic.id;
    for (Row& row : rows) {
      row.wins = std::ranges::any_of(choices->options, [&](const KernelOption& option) {
        return option.candidate.tactic.id == row.measurement.tactic;
      });
      if (row.measurement.tactic != explanation.winner) continue;
      explanation.why = WhyItWins(
          row, rows, context.timings != nullptr && problem.schema->tunable(), !choices->estimated);
    }
  }
  if (by_range) {
    absl::StrAppend(
        &explanation.why,
        "; the problem has no entry of its own, so where a model leaves its sizes free, "
        "the times are those of the entry whose range covers it: ",
        entry);
  }
  for (Row& row : rows) row.verdict = VerdictOn(row, rows);
  return explanation;
}

}  // namespace opserve
