#include "core/autotune/verdicts.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "absl/strings/strip.h"
#include "core/autotune/tuner.h"

namespace opserve {
namespace {

constexpr std::string_view kEntryPrefix = "check op=";

}  // namespace

Verdicts::Key Verdicts::KeyOf(const Device& device, const Problem& problem,
                              const Candidate& candidate) {
  const Tactic& tactic = candidate.tactic;
  return {
      device.info().fingerprint,
      absl::StrCat(kEntryPrefix, problem.pointwise ? "pointwise" : problem.schema->name()),
      absl::StrCat(tactic.engine.empty() ? tactic.id.substr(0, tactic.id.find('(')) : tactic.engine,
                   " ", problem.math.tf32 ? "tf32" : Name(problem.dtype()))};
}

std::optional<bool> Verdicts::Passed(const Device& device, const Problem& problem,
                                     const Candidate& candidate) {
  Key key = KeyOf(device, problem, candidate);
  const std::scoped_lock lock(mutex_);
  if (const auto known = failures_.find(key); known != failures_.end()) {
    return known->second.empty();
  }
  const auto& [fingerprint, text, name] = key;
  const TuningCache::Entry entry = cache_.Find(fingerprint, text);
  const Measurement* const stored =
      CandidateKey{name, candidate.provider->version()}.FindIn(entry.measurements);
  if (stored == nullptr) return std::nullopt;
  failures_.emplace(std::move(key), stored->failure);
  return stored->usable();
}

void Verdicts::Add(const Device& device, const Problem& problem, const Candidate& candidate,
                   const absl::Status& result) {
  const Key key = KeyOf(device, problem, candidate);
  const auto& [fingerprint, text, name] = key;
  CacheRow row{fingerprint, text, std::string(kFamily), {name, candidate.provider->version()}};
  if (!device.Health().ok()) {
    row.measurement.failure = kDeviceLost;
    RecordDeviceLoss(std::move(row), cache_);
    return;
  }
  if (!result.ok()) {
    row.measurement.failure = absl::StrCat(result.message(), ", on ", ToString(problem));
    spdlog::warn("{} failed its check on {}: {}", name, device.info().name(),
                 row.measurement.failure);
  }
  if (result.ok() || absl::IsInternal(result)) cache_.Add({row}, 0);
  const std::scoped_lock lock(mutex_);
  if (std::string& failure = failures_[key]; failure.empty()) failure = row.measurement.failure;
}

Strings Verdicts::Failures(const Device& device) const {
  const std::scoped_lock lock(mutex_);
  Strings lines;
  for (const auto& [key, failure] : failures_) {
    const auto& [fingerprint, text, name] = key;
    if (failure.empty() || fingerprint != device.info().fingerprint) continue;
    lines.push_back(
        absl::StrCat(name, " for ", absl::StripPrefix(text, kEntryPrefix), ": ", failure));
  }
  return lines;
}

void Verdicts::Exclude(const Device& device, const std::string& problem,
                       const Candidate& candidate) {
  const std::scoped_lock lock(mutex_);
  excluded_.emplace(device.info().fingerprint, problem, candidate.tactic.id);
}

bool Verdicts::IsExcluded(const Device& device, const std::string& problem,
                          const Candidate& candidate) const {
  const std::scoped_lock lock(mutex_);
  return !excluded_.empty() &&
         excluded_.contains({device.info().fingerprint, problem, candidate.tactic.id});
}

}  // namespace opserve
