#include "client/cli/tuning_output.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "client/cli/table.h"
#include "core/base/numbers.h"

namespace opserve::cli {
namespace {

std::string Date(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M", time, absl::LocalTimeZone());
}

std::string Conditions(const v1::TacticRule& rule) {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) parts.push_back(absl::StrCat(name, " ", value));
  };
  add("tactic", absl::StrJoin(rule.tactics(), " or "));
  add("library", rule.library());
  add("from", rule.from_version());
  add("before", rule.before_version());
  add("device", absl::StrJoin(rule.devices(), " or "));
  add("family", absl::StrJoin(rule.families(), " or "));
  add("dtype", absl::StrJoin(rule.dtypes(), " or "));
  add("layout", absl::StrJoin(rule.layouts(), " or "));
  add("problem", absl::StrJoin(rule.problems(), " or "));
  return absl::StrJoin(parts, "; ");
}

template <typename Rules>
std::string RuleList(const Rules& rules) {
  std::string text;
  for (const v1::TacticRule& rule : rules) text += ToText(rule);
  return text;
}

std::string BanStatus(const std::string& banned_by) {
  return banned_by.empty() ? "allowed" : "banned by rule " + banned_by;
}

std::string HitRate(const v1::CacheCounts& counts) {
  if (counts.hits() + counts.misses() == 0) return "-";
  return absl::StrFormat("%.1f%%", counts.hit_rate() * 100);
}

std::vector<std::string> StatsRow(const std::string& name, const v1::FamilyStats& stats) {
  const v1::CacheCounts& counts = stats.counts();
  std::map<std::string, uint64_t> reasons;
  for (const auto& [reason, count] : counts.misses_by_reason()) {
    if (count > 0) reasons[reason] = count;
  }
  return {name,
          absl::StrCat(stats.size()),
          absl::StrCat(counts.hits()),
          absl::StrCat(counts.misses()),
          HitRate(counts),
          HitRate(stats.recent()),
          absl::StrJoin(reasons, ", ", absl::PairFormatter(" "))};
}

std::string NameOf(const v1::ModelCacheStats& model) {
  constexpr size_t kHandleDigits = 12;
  return model.name().empty() ? model.handle().substr(0, kHandleDigits) : model.name();
}

Rows ModelRows(const v1::GetCacheStatsResponse& stats) {
  Rows rows = {{"MODEL", "HITS", "MISSES", "HIT RATE", "COMPILED", "RECOMPILED", "COMPILING",
                "BOUND", "BINDING", "REBUILT"}};
  for (const v1::ModelCacheStats& model : stats.models()) {
    v1::CacheCounts counts;
    counts.set_hits(model.hits());
    counts.set_misses(model.misses());
    counts.set_hit_rate(model.hit_rate());
    rows.push_back(
        {NameOf(model), absl::StrCat(model.hits()), absl::StrCat(model.misses()), HitRate(counts),
         absl::StrCat(model.compilations()), absl::StrCat(model.recompilations()),
         absl::StrFormat("%.3f s", model.compile_seconds()), absl::StrCat(model.bindings()),
         absl::StrFormat("%.3f s", model.bind_seconds()), absl::StrCat(model.rebuilds())});
  }
  return rows;
}

Rows GainRows(const v1::GetCacheStatsResponse& stats) {
  Rows rows = {
      {"MODEL", "BEFORE", "AFTER", "TUNING", "RETUNED", "ERROR CHECKS", "ERROR", "OVER BUDGET"}};
  for (const v1::ModelCacheStats& model : stats.models()) {
    if (model.seconds_after() == 0) continue;
    rows.push_back(
        {NameOf(model), Milliseconds(model.seconds_before()), Milliseconds(model.seconds_after()),
         absl::StrFormat("%.1f s", model.tuning_seconds()), absl::StrCat(model.plans_retuned()),
         absl::StrCat(model.error_checks()), absl::StrFormat("%.2g", model.observed_error()),
         absl::StrCat(model.budget_violations())});
  }
  return rows;
}

Rows Summary(const v1::GetCacheStatsResponse& stats) {
  const v1::PlanCacheStats& plans = stats.plans();
  Rows rows = {
      {"tuning",
       absl::StrFormat("%s; %d problems pending; %.1f s spent, about %.1f s saved", stats.tuning(),
                       stats.pending_problems(), stats.tuning_seconds(), stats.saved_seconds())},
      {"tactics",
       absl::StrFormat("%d measured, %d failed; %d samples discarded", stats.measurements(),
                       stats.failed_tactics(), stats.discarded_samples())},
      {"entries", absl::StrFormat("%s of %s; %d evicted, %d damaged rows, %d store errors",
                                  FormatBytes(stats.bytes()), FormatBytes(stats.max_bytes()),
                                  stats.evictions(), stats.damaged_rows(), stats.store_errors())},
      {"plans", absl::StrFormat("%d ready in %s; %d hits, %d built, %d swapped, %d evicted",
                                plans.entries(), FormatBytes(plans.bytes()), plans.hits(),
                                plans.misses(), plans.swaps(), plans.evictions())}};
  if (const v1::SharedCacheStats& shared = stats.sharing(); shared.enabled()) {
    rows.push_back(
        {"sharing",
         absl::StrFormat("%s; %d received, %d sent, %d rejected, %d errors; leases %d won, %d lost",
                         shared.connected() ? "connected" : "not connected", shared.received(),
                         shared.sent(), shared.rejected(), shared.errors(), shared.leases_won(),
                         shared.leases_lost())});
  }
  return rows;
}

}  // namespace

std::string ToText(const v1::TacticRule& rule) {
  const std::string origin = rule.added_unix_ms() == 0
                                 ? "from --rules"
                                 : "added " + Date(absl::FromUnixMillis(rule.added_unix_ms()));
  return absl::StrCat(rule.id(), "  ", rule.action(), " ", Conditions(rule), "\n    ",
                      rule.reason(), " (", rule.source(), rule.source().empty() ? "" : "; ", origin,
                      ")\n");
}

std::string ToText(const v1::ListRulesResponse& response) {
  return response.rules().empty() ? "no rules\n" : RuleList(response.rules());
}

std::string ToText(const v1::CheckRulesRequest& request, const v1::CheckRulesResponse& response) {
  Rows rows;
  if (!request.tactic().empty()) {
    rows.push_back({request.tactic(), BanStatus(response.tactic_banned_by())});
  }
  if (!request.dtype().empty()) {
    const std::string of = absl::StrCat(" of ", request.dtype(), " in ", request.layout());
    rows.push_back({"shuffles" + of, BanStatus(response.shuffle_banned_by())});
    rows.push_back({"reorders" + of, BanStatus(response.reorder_banned_by())});
  }
  const bool none = response.rules().empty();
  return absl::StrCat(none ? "no rule applies to " : "these rules apply to ", request.library(),
                      " ", request.version(), none ? "\n" : ":\n", RuleList(response.rules()),
                      Table(rows));
}

std::string ToText(const v1::ExplainResponse& explanation) {
  Rows rows = {{"TACTIC", "VERSION", "LAYOUTS", "TIME", "SPREAD", "VERDICT"}};
  for (const v1::ExplainedCandidate& candidate : explanation.candidates()) {
    const v1::TacticMeasurement& measurement = candidate.measurement();
    const bool timed = candidate.measured() && measurement.failure().empty();
    rows.push_back({measurement.tactic(), measurement.version(), candidate.layouts(),
                    timed ? Milliseconds(measurement.seconds()) : "-",
                    timed ? Milliseconds(measurement.spread()) : "-", candidate.verdict()});
  }
  return Table({{"problem", explanation.problem()},
                {"family", explanation.family()},
                {"device", explanation.device()},
                {"winner", explanation.winner().empty() ? "none" : explanation.winner()},
                {"why", explanation.why()}}) +
         "\n" + Table(rows);
}

std::string ToText(const v1::ListCacheEntriesResponse& response) {
  Rows rows = {{"ID", "DEVICE", "USES", "LAST USED", "TACTICS", "PROBLEM"}};
  std::vector<std::string> devices;
  for (const v1::CacheEntryInfo& entry : response.entries()) {
    const auto device = std::ranges::find(devices, entry.fingerprint()) - devices.begin();
    if (device == std::ssize(devices)) devices.push_back(entry.fingerprint());
    const int64_t used = entry.last_used_unix_seconds();
    rows.push_back({entry.id(), absl::StrCat(device + 1), absl::StrCat(entry.uses()),
                    used == 0 ? "-" : Date(absl::FromUnixSeconds(used)),
                    absl::StrCat(entry.measurements_size()), entry.problem()});
  }
  std::string text = Table(rows);
  if (response.truncated()) text += "and more; --limit 0 lists all\n";
  for (size_t i = 0; i < devices.size(); ++i) {
    absl::StrAppend(&text, "device ", i + 1, ": ", devices[i], "\n");
  }
  return text;
}

std::string ToText(const v1::ImportCacheResponse& counts) {
  return absl::StrFormat("entries: %d added, %d updated, %d unchanged; %d rules; %d hot shapes\n",
                         counts.added(), counts.updated(), counts.unchanged(), counts.rules(),
                         counts.hot_shapes()) +
         (counts.for_other_devices() == 0
              ? ""
              : absl::StrCat(counts.for_other_devices(),
                             " of the entries are for another device or number of threads, and so "
                             "are only first guesses\n"));
}

std::string ToText(const v1::GetCacheStatsResponse& stats) {
  Rows rows;
  for (const auto& [name, family] : stats.families()) rows.push_back(StatsRow(name, family));
  std::ranges::sort(rows);
  rows.insert(rows.begin(),
              {"FAMILY", "SIZE", "HITS", "MISSES", "HIT RATE",
               absl::StrCat("LAST ", stats.recent_seconds(), " S"), "MISSES BY REASON"});
  rows.push_back(StatsRow("total", stats.total()));
  const std::string models = stats.models().empty() ? "" : Table(ModelRows(stats)) + "\n";
  const Rows gains = GainRows(stats);
  return Table(rows) + "\n" + models + (gains.size() > 1 ? Table(gains) + "\n" : "") +
         Table(Summary(stats));
}

}  // namespace opserve::cli
