#include "server/api/opserve/tuning_handlers.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/autotune/cache/cache_export.h"
#include "core/autotune/rules/active_rules.h"
#include "core/autotune/rules/rules_file.h"
#include "core/base/suggest.h"
#include "core/formats/problem_text/problem_text.h"
#include "server/api/opserve/tuning_messages.h"

namespace opserve {
namespace {

std::string IdOf(const Rule* rule) { return rule == nullptr ? "" : rule->id; }

bool IsEntryId(std::string_view text) {
  return text.size() == 2 * sizeof(EntryId) && std::ranges::all_of(text, absl::ascii_isxdigit);
}

// Of the problems that an op comes down to, the one that is tuned.
absl::StatusOr<Problem> SoleProblem(std::string_view text, std::vector<Problem> problems) {
  const auto untuned = [](const Problem& problem) { return !problem.schema->tunable(); };
  if (!std::ranges::all_of(problems, untuned)) std::erase_if(problems, untuned);
  if (problems.size() == 1) return std::move(problems.front());
  if (problems.empty()) return InvalidArgument(Quote(text), " runs no kernel");
  std::vector<std::string> texts;
  texts.reserve(problems.size());
  for (const Problem& problem : problems) texts.push_back(ToString(problem));
  return InvalidArgument(Quote(text), " is several problems; name one of ", QuoteAll(texts));
}

// Tactics can be listed only for a problem, so those in the cache stand for them all.
std::string WarnOfUnknownTactic(const Rule& rule, const TuningCache& cache) {
  if (rule.text.tactics.empty()) return "";
  std::set<std::string> known;
  for (const EntryId id : cache.Select()) {
    const CacheEntry entry = cache.Get(id).value_or(CacheEntry());
    for (const Measurement& measurement : entry.measurements) known.insert(measurement.tactic);
  }
  for (const std::string& pattern : rule.text.tactics) {
    const auto matches = [&](const std::string& id) { return MatchesPattern(pattern, id); };
    if (known.empty() || std::ranges::any_of(known, matches)) continue;
    return absl::StrCat(Quote(pattern), " matches no tactic in the autotune cache",
                        Suggest(pattern, {known.begin(), known.end()}));
  }
  return "";
}

}  // namespace

absl::StatusOr<TuningHandlers::NamedProblem> TuningHandlers::FindProblem(std::string_view name) {
  std::string text(absl::StripAsciiWhitespace(name));
  NamedProblem named;
  if (EntryId id = 0; IsEntryId(text) && absl::SimpleHexAtoi(text, &id)) {
    const std::optional<CacheEntry> entry = engine_.cache().Get(id);
    if (!entry || entry->measurements.empty()) {
      return NotFound("no cache entry has the id ", Quote(text));
    }
    text = entry->problem;
    named.fingerprint = entry->device;
  }
  absl::StatusOr<std::vector<Problem>> problems =
      ParseProblems(text, platform_.ops(), platform_.allocator());
  if (!problems.ok()) return WithContext(problems.status(), "problem " + Quote(text));
  ABSL_ASSIGN_OR_RETURN(named.problem, SoleProblem(text, *std::move(problems)));
  return named;
}

absl::Status TuningHandlers::AddRule(const v1::AddRuleRequest& request,
                                     v1::AddRuleResponse& response) {
  // The first check bounds the work of reading the problems.
  ABSL_ASSIGN_OR_RETURN(Rule rule, Rule::From(Decode(request.rule())));
  ABSL_RETURN_IF_ERROR(CheckFamilies(rule, platform_.ops()));
  for (std::string& problem : rule.text.problems) {
    if (absl::StrContains(problem, '*')) continue;
    ABSL_ASSIGN_OR_RETURN(const NamedProblem named, FindProblem(problem));
    problem = ToString(named.problem);
  }
  ABSL_ASSIGN_OR_RETURN(rule, Rule::From(rule.text));
  ABSL_ASSIGN_OR_RETURN(rule, engine_.rules().Add(rule));
  spdlog::info("added rule {}: {}", rule.id, FormatRules({&rule, 1}));
  *response.mutable_rule() = Describe(rule);
  if (std::string warning = WarnOfUnknownTactic(rule, engine_.cache()); !warning.empty()) {
    spdlog::warn("rule {}: {}", rule.id, warning);
    response.mutable_rule()->set_warning(std::move(warning));
  }
  return absl::OkStatus();
}

absl::Status TuningHandlers::RemoveRule(const v1::RemoveRuleRequest& request,
                                        v1::RemoveRuleResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const Rule rule, engine_.rules().Remove(request.id()));
  spdlog::info("removed {}", ToString(rule));
  *response.mutable_rule() = Describe(rule);
  return absl::OkStatus();
}

absl::Status TuningHandlers::ListRules(v1::ListRulesResponse& response) {
  const std::shared_ptr<const AlgorithmSelector> selector = engine_.rules().selector();
  for (const Rule& rule : selector->rules()) *response.add_rules() = Describe(rule);
  return absl::OkStatus();
}

absl::Status TuningHandlers::CheckRules(const v1::CheckRulesRequest& request,
                                        v1::CheckRulesResponse& response) {
  const std::string library = absl::AsciiStrToLower(request.library());
  if (library.empty()) return InvalidArgument("library is empty");
  ABSL_ASSIGN_OR_RETURN(const LibraryVersion version,
                        ParseRuleVersion("version", request.version()));
  ABSL_ASSIGN_OR_RETURN(const Engine::Target target, engine_.Resolve({.device = request.device()}));
  const LibraryBuild build{target.device->info(), library, version};
  const std::shared_ptr<const AlgorithmSelector> selector = engine_.rules().selector();
  for (const Rule* rule : selector->RulesFor(build)) *response.add_rules() = Describe(*rule);
  if (!request.tactic().empty()) {
    if (LibraryOf(request.tactic()) != library) {
      return InvalidArgument("tactic ", Quote(request.tactic()), " is not of ", Quote(library));
    }
    response.set_tactic_banned_by(IdOf(selector->BanOfTactic(build, request.tactic())));
  }
  if (request.dtype().empty() != request.layout().empty()) {
    return InvalidArgument("give both a dtype and a layout, or neither");
  }
  if (request.dtype().empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const DType dtype, ParseRuleDType(request.dtype()));
  ABSL_ASSIGN_OR_RETURN(const Layout layout, ParseRuleLayout(request.layout()));
  response.set_shuffle_banned_by(IdOf(selector->BanOfFamily(build, "shuffle", dtype, layout)));
  response.set_reorder_banned_by(IdOf(selector->BanOfFamily(build, "reorder", dtype, layout)));
  return absl::OkStatus();
}

absl::Status TuningHandlers::Explain(const v1::ExplainRequest& request, RunControl& control,
                                     v1::ExplainResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const NamedProblem named, FindProblem(request.problem()));
  RunOptions options{.device = request.device(), .backend = request.backend()};
  if (!named.fingerprint.empty() && options.device.empty()) {
    const auto device = std::ranges::find(platform_.devices(), named.fingerprint,
                                          [](const auto& one) { return one->info().fingerprint; });
    if (device == platform_.devices().end()) {
      return FailedPrecondition("the entry is of a device that this server lacks: ",
                                Quote(named.fingerprint));
    }
    options.device = (*device)->info().name();
  }
  ABSL_ASSIGN_OR_RETURN(const Explanation explanation,
                        engine_.Explain(named.problem, options, control));
  response = Describe(explanation);
  return absl::OkStatus();
}

absl::Status TuningHandlers::ListCacheEntries(const v1::ListCacheEntriesRequest& request,
                                              v1::ListCacheEntriesResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const EntryFilter filter, Decode(request.filter()));
  std::vector<EntryId> ids = engine_.cache().Select(filter);
  response.set_truncated(request.limit() > 0 && ids.size() > request.limit());
  if (response.truncated()) ids.resize(request.limit());
  std::vector<Reservation> reservations;
  for (const EntryId id : ids) {
    const std::optional<CacheEntry> entry = engine_.cache().Get(id);
    if (!entry) continue;
    // It is held as a message, and then also as that message's bytes.
    ABSL_ASSIGN_OR_RETURN(reservations.emplace_back(),
                          platform_.allocator().Reserve(2 * entry->bytes(), "the list of entries"));
    *response.add_entries() = Describe(*entry);
  }
  return absl::OkStatus();
}

absl::Status TuningHandlers::PruneCache(const v1::PruneCacheRequest& request,
                                        v1::PruneCacheResponse& response) {
  v1::CacheFilter known = request.filter();
  known.DiscardUnknownFields();
  if (known.ByteSizeLong() == 0) {
    return InvalidArgument("pruning needs a filter; clearing the cache removes every entry");
  }
  ABSL_ASSIGN_OR_RETURN(const EntryFilter filter, Decode(known));
  ABSL_ASSIGN_OR_RETURN(const uint64_t entries, engine_.cache().Prune(filter));
  response.set_entries(entries);
  return absl::OkStatus();
}

absl::Status TuningHandlers::ClearCache(v1::ClearCacheResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const uint64_t entries, engine_.cache().Clear());
  response.set_entries(entries);
  return absl::OkStatus();
}

absl::Status TuningHandlers::ExportCache(
    const v1::ExportCacheRequest& request,
    absl::FunctionRef<bool(const v1::ExportCacheResponse&)> write,
    const absl::Status& may_administer) {
  ABSL_ASSIGN_OR_RETURN(const EntryFilter filter, Decode(request.filter()));
  const auto send = [&](std::string_view chunk, uint64_t entries) {
    v1::ExportCacheResponse response;
    response.set_chunk(chunk);
    response.set_entries(entries);
    return write(response) ? absl::OkStatus() : absl::CancelledError("the client has gone");
  };
  const auto send_chunk = [&](std::string_view chunk) { return send(chunk, 0); };
  ABSL_ASSIGN_OR_RETURN(
      const uint64_t entries,
      opserve::ExportCache(engine_.cache(), filter, send_chunk, may_administer.ok()));
  return send("", entries);
}

absl::Status TuningHandlers::ImportCache(absl::FunctionRef<bool(v1::ImportCacheRequest&)> read,
                                         v1::ImportCacheResponse& response) {
  ABSL_RETURN_IF_ERROR(engine_.cache().CheckWritable());
  CacheImport merge(engine_.cache(), CheckStoredRule);
  for (v1::ImportCacheRequest request; read(request);) {
    ABSL_RETURN_IF_ERROR(merge.Feed(request.chunk()));
  }
  ABSL_ASSIGN_OR_RETURN(const ImportCounts counts, merge.Finish());
  response.set_added(counts.entries.added);
  response.set_updated(counts.entries.updated);
  response.set_unchanged(counts.entries.unchanged);
  response.set_rules(counts.rules);
  response.set_hot_shapes(counts.hot_shapes);
  return absl::OkStatus();
}

}  // namespace opserve
