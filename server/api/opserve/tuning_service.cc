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
#include "core/ops/reorder.h"
#include "core/runtime/engine.h"
#include "server/api/opserve/services.h"
#include "server/api/opserve/tuning_messages.h"

namespace opserve {
namespace {

std::string IdOf(const Rule* rule) { return rule == nullptr ? "" : rule->id; }

bool IsEntryId(std::string_view text) {
  return text.size() == 2 * sizeof(EntryId) && std::ranges::all_of(text, absl::ascii_isxdigit);
}

// An op may decompose into several problems. This returns the only tunable one.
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

// Tactics can be listed only per problem, so patterns are checked against those in the cache.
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

struct NamedProblem {
  Problem problem;
  std::string fingerprint;  // The device's, if a cache entry's id named the problem.
};

// `name` is a problem's text, or the id of its cache entry.
absl::StatusOr<NamedProblem> FindProblem(const ServerParts& parts, std::string_view name) {
  std::string text(absl::StripAsciiWhitespace(name));
  NamedProblem named;
  if (EntryId id = 0; IsEntryId(text) && absl::SimpleHexAtoi(text, &id)) {
    const std::optional<CacheEntry> entry = parts.engine.cache().Get(id);
    if (!entry || entry->measurements.empty()) {
      return NotFound("no cache entry has the id ", Quote(text));
    }
    text = entry->problem;
    named.fingerprint = entry->device;
  }
  absl::StatusOr<std::vector<Problem>> problems =
      ParseProblems(text, parts.platform.ops(), parts.platform.allocator());
  if (!problems.ok()) return WithContext(problems.status(), "problem " + Quote(text));
  ABSL_ASSIGN_OR_RETURN(named.problem, SoleProblem(text, *std::move(problems)));
  return named;
}

// Whole plans, error budgets and the like have entries, but are no op's problem.
std::optional<CacheEntry> FindEntryWithoutOp(const ServerParts& parts, std::string_view name) {
  const std::string text(absl::StripAsciiWhitespace(name));
  std::vector<EntryId> ids(1);
  if (!IsEntryId(text) || !absl::SimpleHexAtoi(text, ids.data())) {
    ids.clear();
    for (const auto& device : parts.platform.devices())
      ids.push_back(EntryIdOf(device->info().fingerprint, text));
  }
  for (const EntryId id : ids) {
    std::optional<CacheEntry> entry = parts.engine.cache().Get(id);
    if (!entry || entry->measurements.empty()) continue;
    const std::string op = entry->problem.substr(0, entry->problem.find(' '));
    if (op != ReorderSchema().name() && !parts.platform.ops().Find(op).ok()) return entry;
  }
  return std::nullopt;
}

absl::Status HandleAddRule(const ServerParts& parts, const v1::AddRuleRequest& request,
                           v1::AddRuleResponse& response) {
  // The first check bounds the work of reading the problems.
  ABSL_ASSIGN_OR_RETURN(Rule rule, Rule::From(Decode(request.rule())));
  ABSL_RETURN_IF_ERROR(CheckFamilies(rule, parts.platform.ops()));
  for (std::string& problem : rule.text.problems) {
    if (absl::StrContains(problem, '*')) continue;
    ABSL_ASSIGN_OR_RETURN(const NamedProblem named, FindProblem(parts, problem));
    problem = ToString(named.problem);
  }
  ABSL_ASSIGN_OR_RETURN(rule, Rule::From(rule.text));
  ABSL_ASSIGN_OR_RETURN(rule, parts.engine.rules().Add(rule));
  spdlog::info("added rule {}: {}", rule.id, FormatRules({&rule, 1}));
  *response.mutable_rule() = Describe(rule);
  if (std::string warning = WarnOfUnknownTactic(rule, parts.engine.cache()); !warning.empty()) {
    spdlog::warn("rule {}: {}", rule.id, warning);
    response.mutable_rule()->set_warning(std::move(warning));
  }
  return absl::OkStatus();
}

absl::Status HandleRemoveRule(const ServerParts& parts, const v1::RemoveRuleRequest& request,
                              v1::RemoveRuleResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const Rule rule, parts.engine.rules().Remove(request.id()));
  spdlog::info("removed {}", ToString(rule));
  *response.mutable_rule() = Describe(rule);
  return absl::OkStatus();
}

absl::Status HandleListRules(const ServerParts& parts, v1::ListRulesResponse& response) {
  const std::shared_ptr<const AlgorithmSelector> selector = parts.engine.rules().selector();
  for (const Rule& rule : selector->rules()) *response.add_rules() = Describe(rule);
  return absl::OkStatus();
}

absl::Status HandleCheckRules(const ServerParts& parts, const v1::CheckRulesRequest& request,
                              v1::CheckRulesResponse& response) {
  const std::string library = absl::AsciiStrToLower(request.library());
  if (library.empty()) return InvalidArgument("library is empty");
  ABSL_ASSIGN_OR_RETURN(const LibraryVersion version,
                        ParseRuleVersion("version", request.version()));
  ABSL_ASSIGN_OR_RETURN(const Engine::Target target,
                        parts.engine.Resolve({.device = request.device()}));
  const LibraryBuild build{target.device->info(), library, version};
  const std::shared_ptr<const AlgorithmSelector> selector = parts.engine.rules().selector();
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

absl::Status HandleExplain(const ServerParts& parts, const v1::ExplainRequest& request,
                           RunControl& control, v1::ExplainResponse& response) {
  if (const std::optional<CacheEntry> entry = FindEntryWithoutOp(parts, request.problem())) {
    response = Describe(ExplainEntry(*entry));
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const NamedProblem named, FindProblem(parts, request.problem()));
  RunOptions options{.device = request.device(), .backend = request.backend()};
  if (!named.fingerprint.empty() && options.device.empty()) {
    const auto device = std::ranges::find(parts.platform.devices(), named.fingerprint,
                                          [](const auto& one) { return one->info().fingerprint; });
    if (device == parts.platform.devices().end()) {
      return FailedPrecondition("the entry is of a device that this server lacks: ",
                                Quote(named.fingerprint));
    }
    options.device = (*device)->info().name();
  }
  ABSL_ASSIGN_OR_RETURN(const Explanation explanation,
                        parts.engine.Explain(named.problem, options, control));
  response = Describe(explanation);
  return absl::OkStatus();
}

absl::Status HandleListCacheEntries(const ServerParts& parts,
                                    const v1::ListCacheEntriesRequest& request,
                                    v1::ListCacheEntriesResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const EntryFilter filter, Decode(request.filter()));
  std::vector<EntryId> ids = parts.engine.cache().Select(filter);
  response.set_truncated(request.limit() > 0 && ids.size() > request.limit());
  if (response.truncated()) ids.resize(request.limit());
  std::vector<Reservation> reservations;
  for (const EntryId id : ids) {
    const std::optional<CacheEntry> entry = parts.engine.cache().Get(id);
    if (!entry) continue;
    // An entry is held twice: as a message, and then serialised.
    ABSL_ASSIGN_OR_RETURN(
        reservations.emplace_back(),
        parts.platform.allocator().Reserve(2 * entry->bytes(), "the list of entries"));
    *response.add_entries() = Describe(*entry);
  }
  return absl::OkStatus();
}

absl::Status HandlePruneCache(const ServerParts& parts, const v1::PruneCacheRequest& request,
                              v1::PruneCacheResponse& response) {
  v1::CacheFilter known = request.filter();
  known.DiscardUnknownFields();
  if (known.ByteSizeLong() == 0) {
    return InvalidArgument("pruning needs a filter; clearing the cache removes every entry");
  }
  ABSL_ASSIGN_OR_RETURN(const EntryFilter filter, Decode(known));
  ABSL_ASSIGN_OR_RETURN(const uint64_t entries, parts.engine.cache().Prune(filter));
  response.set_entries(entries);
  return absl::OkStatus();
}

absl::Status HandleClearCache(const ServerParts& parts, v1::ClearCacheResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const uint64_t entries, parts.engine.cache().Clear());
  response.set_entries(entries);
  return absl::OkStatus();
}

// Hot shapes name models by their handles, so they are exported only if `may_administer` is OK.
absl::Status HandleExportCache(const ServerParts& parts, const v1::ExportCacheRequest& request,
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
  ABSL_ASSIGN_OR_RETURN(const uint64_t entries,
                        ExportCache(parts.engine.cache(), filter, send_chunk, may_administer.ok()));
  return send("", entries);
}

absl::Status HandleImportCache(const ServerParts& parts,
                               absl::FunctionRef<bool(v1::ImportCacheRequest&)> read,
                               v1::ImportCacheResponse& response) {
  ABSL_RETURN_IF_ERROR(parts.engine.cache().CheckWritable());
  CacheImport merge(parts.engine.cache(), CheckStoredRule);
  for (v1::ImportCacheRequest request; read(request);) {
    ABSL_RETURN_IF_ERROR(merge.Feed(request.chunk()));
  }
  ABSL_ASSIGN_OR_RETURN(const ImportCounts counts, merge.Finish());
  response.set_added(counts.entries.added);
  response.set_updated(counts.entries.updated);
  response.set_unchanged(counts.entries.unchanged);
  response.set_for_other_devices(counts.entries.for_other_devices);
  response.set_rules(counts.rules);
  response.set_hot_shapes(counts.hot_shapes);
  return absl::OkStatus();
}

}  // namespace

Service MakeTuningService(const ServerParts& parts) {
  Service service("opserve.v1.TuningService");
  service.AddUnary<v1::AddRuleRequest, v1::AddRuleResponse>(
      {"AddRule", Access::kAdmin}, [&](const auto& request, auto& response, Call&) {
        return HandleAddRule(parts, request, response);
      });
  service.AddUnary<v1::RemoveRuleRequest, v1::RemoveRuleResponse>(
      {"RemoveRule", Access::kAdmin}, [&](const auto& request, auto& response, Call&) {
        return HandleRemoveRule(parts, request, response);
      });
  service.AddUnary<v1::ListRulesRequest, v1::ListRulesResponse>(
      {"ListRules", Access::kUse}, [&](const auto& /*request*/, auto& response, Call&) {
        return HandleListRules(parts, response);
      });
  service.AddUnary<v1::CheckRulesRequest, v1::CheckRulesResponse>(
      {"CheckRules", Access::kUse}, [&](const auto& request, auto& response, Call&) {
        return HandleCheckRules(parts, request, response);
      });
  service.AddUnary<v1::ExplainRequest, v1::ExplainResponse>(
      {"Explain", Access::kUse}, [&](const auto& request, auto& response, Call& call) {
        return HandleExplain(parts, request, call.control(), response);
      });
  service.AddUnary<v1::ListCacheEntriesRequest, v1::ListCacheEntriesResponse>(
      {"ListCacheEntries", Access::kUse}, [&](const auto& request, auto& response, Call&) {
        return HandleListCacheEntries(parts, request, response);
      });
  service.AddUnary<v1::PruneCacheRequest, v1::PruneCacheResponse>(
      {"PruneCache", Access::kAdmin}, [&](const auto& request, auto& response, Call&) {
        return HandlePruneCache(parts, request, response);
      });
  service.AddUnary<v1::ClearCacheRequest, v1::ClearCacheResponse>(
      {"ClearCache", Access::kAdmin}, [&](const auto& /*request*/, auto& response, Call&) {
        return HandleClearCache(parts, response);
      });
  service.AddServerStream<v1::ExportCacheRequest>(
      {"ExportCache", Access::kUse}, [&](const auto& request, const auto& write, Call& call) {
        return HandleExportCache(parts, request, write, parts.access.Check(Access::kAdmin, call));
      });
  service.AddClientStream<v1::ImportCacheResponse>(
      {"ImportCache", Access::kAdmin}, [&](const auto& read, auto& response, Call&) {
        return HandleImportCache(parts, read, response);
      });
  return service;
}

}  // namespace opserve
