// docs/error-budgets.md has the stored form.

#include "core/runtime/budget_choices.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/runtime/precision_names.h"

namespace opserve {
namespace {

constexpr std::string_view kFamily = "budget";
// Change it with the arithmetic of a rounded op, so that the errors are measured again.
constexpr std::string_view kRevision = "2+";
constexpr std::string_view kBaseline = "budget/baseline";
constexpr std::string_view kOp = "budget/op(id=";
constexpr std::string_view kChoice = "budget/choice(math=";
constexpr std::string_view kByOp = "by_op";
constexpr size_t kMaxKnown = 1024;

// Anybody may list the cache, and a handle would let them run the model.
std::string ProblemOf(const BudgetChoices::Key& key) {
  Sha256 digest;
  digest.Add(key.handle);
  return absl::StrCat(kFamily, " model=", digest.FinishAsHex().substr(0, 32),
                      " max_error=", FormatNumber(key.max_error));
}

bool ParseChoice(std::string_view tactic, BudgetChoice& choice) {
  if (!absl::ConsumePrefix(&tactic, kChoice) || !absl::ConsumeSuffix(&tactic, ")")) return false;
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(tactic, ",error=");
  const absl::StatusOr<Precision> precision =
      parts.first == kByOp ? Precision::kFloat32 : ParsePrecision(parts.first);
  choice.precision = precision.value_or(Precision::kFloat32);
  return precision.ok() && absl::SimpleAtod(parts.second, &choice.error);
}

// An op whose row cannot be read stays exact.
void ParseOp(std::string_view text, ApproximateOps& ops) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(absl::StripSuffix(text, ")"), ",math=");
  const std::optional<Approximation> approximation = ParseApproximation(parts.second);
  if (OpId op = 0; approximation && absl::SimpleHexAtoi(parts.first, &op)) ops[op] = *approximation;
}

// The rows of one choice share a version, which keeps them apart when two replicas' entries merge.
std::map<std::string, BudgetChoice> ChoicesIn(const std::vector<Measurement>& rows) {
  std::map<std::string, BudgetChoice> choices;
  for (const Measurement& row : rows) {
    if (!row.version.starts_with(kRevision) || !row.usable()) continue;
    BudgetChoice& choice = choices[row.version];
    std::string_view tactic = row.tactic;
    if (tactic == kBaseline) {
      choice.exact_seconds = row.seconds;
    } else if (absl::ConsumePrefix(&tactic, kOp)) {
      ParseOp(tactic, choice.ops);
    } else if (ParseChoice(tactic, choice)) {
      choice.seconds = row.seconds;
      choice.row.measurement = row;
    }
  }
  std::erase_if(choices, [](const auto& entry) { return entry.second.seconds <= 0; });
  return choices;
}

}  // namespace

BudgetChoices::Key::Key(const Model& model, const DeviceInfo& device, double max_error)
    : device(device.fingerprint),
      handle(model.handle().substr(0, model.handle().find('/'))),
      max_error(max_error) {}

std::shared_ptr<const BudgetChoice> BudgetChoices::Find(const Key& key) {
  const uint64_t generation = cache_.generation();
  const std::scoped_lock lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end()) {
    Known& known = found->second;
    if (!cache_.ChangedSince(known.generation, {&known.entry, 1})) {
      known.generation = generation;
      cache_.Use({&known.entry, 1});
      return known.choice;
    }
  }
  const std::string problem = ProblemOf(key);
  std::shared_ptr<BudgetChoice> best;
  for (auto& [version, choice] : ChoicesIn(cache_.Find(key.device, problem).measurements)) {
    if (withdrawn_.contains(version) || !(choice.error <= key.max_error)) continue;
    if (best == nullptr ||
        choice.exact_seconds / choice.seconds > best->exact_seconds / best->seconds) {
      best = std::make_shared<BudgetChoice>(std::move(choice));
    }
  }
  if (best != nullptr) {
    best->row = {key.device, problem, std::string(kFamily), best->row.measurement};
    if (!best->ops.empty()) best->rounding = std::make_shared<Rounding>(best->ops);
  }
  if (known_.size() >= kMaxKnown) known_.clear();
  known_.insert_or_assign(key, Known{generation, EntryIdOf(key.device, problem), best});
  return best;
}

void BudgetChoices::Put(const Key& key, const BudgetChoice& choice) {
  CacheEntry entry{key.device, ProblemOf(key), std::string(kFamily)};
  const std::string tactic =
      absl::StrFormat("%s%s,error=%.3g)", kChoice,
                      choice.ops.empty() ? Name(choice.precision) : kByOp, choice.error);
  const std::string version =
      absl::StrCat(kRevision, absl::Hex(Checksum(absl::StrCat(entry.problem, tactic, choice.seconds,
                                                              Rounding(choice.ops).key()))));
  entry.measurements = {{tactic, version, choice.seconds},
                        {std::string(kBaseline), version, choice.exact_seconds}};
  for (const auto& [op, approximation] : choice.ops) {
    entry.measurements.push_back(
        {absl::StrCat(kOp, absl::Hex(op), ",math=", Name(approximation), ")"), version});
  }
  const EntryId id = entry.id();
  cache_.Remove({&id, 1});
  cache_.Import({std::move(entry)});
}

void BudgetChoices::Withdraw(const BudgetChoice& choice, const std::string& reason) {
  CacheRow row = choice.row;
  row.measurement.failure = reason;
  cache_.Add({row}, /*seconds=*/0);
  const std::scoped_lock lock(mutex_);
  if (cache_.options().read_only) withdrawn_.insert(row.measurement.version);
  known_.clear();
}

}  // namespace opserve
