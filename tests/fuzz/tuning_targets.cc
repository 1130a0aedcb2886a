// Rules and exported caches, from their text to a plan that follows them.

#include <utility>

#include "absl/strings/str_split.h"
#include "core/autotune/cache/cache_export.h"
#include "core/autotune/cache/cache_record.h"
#include "core/autotune/rules/rules_file.h"
#include "core/graph/graph_builder.h"
#include "core/runtime/engine.h"
#include "spdlog/spdlog.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/runner.h"
#include "tests/fuzz/targets.h"
#include "tests/fuzz/text_mutator.h"

namespace opserve::fuzz {
namespace {

std::unique_ptr<Engine> StartEngine(std::vector<Rule> rules) {
  spdlog::set_level(spdlog::level::off);
  return Engine::Start(SmallPlatform(), {.tuning = TuningMode::kFrozen, .rules = std::move(rules)})
      .value();
}

// Whatever the rules and the cache say, a good request gets its answer, unless a rule bans it.
void RunConvolution(Engine& engine) {
  GraphBuilder builder(SmallPlatform().ops());
  const OpSpec conv{"conv2d", {{"Input", {"x"}}, {"Filter", {"w"}}}, {{"Output", {"y"}}}};
  Require(builder.AddOp(conv, 0).ok(), "a convolution is valid");
  const Model model("conv", std::move(builder).Finish({}).value());
  RunControl control;
  Accepted(engine.WarmStart(model, control).status());
  const std::optional<Tensor> x = MakeFeed({DType::kFloat32, {1, 8, 8, 8}});
  const std::optional<Tensor> w = MakeFeed({DType::kFloat32, {8, 8, 3, 3}});
  if (!x || !w) return;
  const absl::Status status = engine.Run(model, {{"x", *x}, {"w", *w}}, {}, control).status();
  Require(status.ok() || absl::IsFailedPrecondition(status), "a good request is answered",
          status.message());
}

void RunRules(std::string_view text) {
  const absl::StatusOr<std::vector<Rule>> rules = ParseRules(text);
  if (!Accepted(rules.status())) return;
  const absl::StatusOr<std::vector<Rule>> again = ParseRules(FormatRules(*rules));
  Require(again.ok() && std::ranges::equal(*rules, *again, {}, &Rule::id, &Rule::id),
          "rules are stored and read again unchanged", again.status().message());
  for (const Rule& rule : *rules) Accepted(CheckFamilies(rule, SmallPlatform().ops()));
  RunConvolution(*StartEngine(*rules));
}

absl::Status Import(std::string_view text, TuningCache& cache) {
  CacheImport import(cache, CheckStoredRule);
  ABSL_RETURN_IF_ERROR(import.Feed(text.substr(0, text.size() / 2)));
  ABSL_RETURN_IF_ERROR(import.Feed(text.substr(text.size() / 2)));
  return import.Finish().status();
}

std::string Export(TuningCache& cache) {
  std::string text;
  const auto append = [&](std::string_view piece) {
    text += piece;
    return absl::OkStatus();
  };
  Require(ExportCache(cache, {}, append).ok(), "a cache is exported");
  return text;
}

void RunCacheImport(std::string_view text) {
  TuningCache cache({}, {});
  if (!Accepted(Import(text, cache))) {
    Require(
        cache.Select().empty() && cache.rules().All().empty() && cache.hot_shapes().All().empty(),
        "a refused import changes nothing");
    return;
  }
  const std::unique_ptr<Engine> engine = StartEngine({});
  const absl::Status status = Import(Export(cache), engine->cache());
  Require(status.ok(), "an export is imported", status.message());
  // No input could name this machine.
  std::vector<CacheEntry> entries;
  for (const EntryId id : cache.Select()) entries.push_back(cache.Get(id).value_or(CacheEntry()));
  for (CacheEntry& entry : entries) entry.device = SmallPlatform().host().info().fingerprint;
  engine->cache().Import(std::move(entries));
  RunConvolution(*engine);
}

void MutateRecord(CacheRecord& record, Rng& rng) {
  CacheEntry& entry = record.entry;
  std::vector<std::string*> texts = {&record.document.key, &record.document.value};
  std::vector<int64_t*> numbers = {&record.document.stamp};
  if (!entry.measurements.empty()) {
    if (rng.OneIn(6)) entry.measurements.push_back(Measurement(rng.Pick(entry.measurements)));
    Measurement& measurement = rng.Pick(entry.measurements);
    texts = {&entry.problem,      &entry.problem,       &entry.family,
             &measurement.tactic, &measurement.version, &measurement.failure};
    numbers = {&entry.last_used, &measurement.scratch_bytes};
    if (rng.OneIn(4)) (rng.OneIn(2) ? measurement.seconds : measurement.spread) = rng.Real();
    if (rng.OneIn(8)) (rng.OneIn(2) ? entry.uses : entry.edition) = rng.Integer();
  }
  if (rng.OneIn(4)) {
    *rng.Pick(numbers) = rng.Integer();
  } else {
    std::string& text = *rng.Pick(texts);
    text = MutateText(text, rng);
  }
}

// Only a change that is encoded anew gets past the checksums.
std::string MutateExport(std::string_view text, Rng& rng) {
  std::vector<CacheRecord> records;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    absl::StatusOr<CacheRecord> record = DecodeRecord(line);
    if (!record.ok() || record->kind == CacheRecord::Kind::kHeader) continue;
    if (record->kind != CacheRecord::Kind::kEnd) records.push_back(*std::move(record));
  }
  if (records.empty() || rng.OneIn(3)) return MutateText(text, rng);
  if (rng.OneIn(6)) records.push_back(CacheRecord(rng.Pick(records)));
  MutateRecord(rng.Pick(records), rng);
  records.push_back({.kind = CacheRecord::Kind::kEnd, .records = records.size()});
  std::string result = Encode({}).value() + '\n';
  for (const CacheRecord& record : records) result += Encode(record).value_or("") + '\n';
  return result;
}

}  // namespace

const Target kRulesTarget = {"rules", RunRules, MutateText};
const Target kCacheImportTarget = {"cache_import", RunCacheImport, MutateExport};

}  // namespace opserve::fuzz
