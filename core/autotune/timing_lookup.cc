#include "core/autotune/timing_lookup.h"

#include <algorithm>
#include <utility>

namespace opserve {

const Measurement* CandidateKey::FindIn(std::span<const Measurement> measurements) const {
  const auto found = std::ranges::find_if(measurements, [this](const Measurement& known) {
    return known.tactic == id && known.version == version;
  });
  return found == measurements.end() ? nullptr : &*found;
}

LookupOutcome MissReason(const TuningCache::Entry& entry, std::span<const CandidateKey> candidates,
                         std::span<const CandidateKey> banned) {
  if (entry.damaged) return LookupOutcome::kCorrupt;
  if (entry.measurements.empty()) {
    return entry.evicted ? LookupOutcome::kEvicted : LookupOutcome::kNew;
  }
  const auto known = [&](const CandidateKey& key) {
    const Measurement* const measurement = key.FindIn(entry.measurements);
    return measurement != nullptr && measurement->usable();
  };
  return std::ranges::none_of(candidates, known) && std::ranges::any_of(banned, known)
             ? LookupOutcome::kBanned
             : LookupOutcome::kStale;
}

TuningCache::Entry TimingLookup::Find(const std::string& device, const std::string& problem) const {
  TuningCache::Entry entry = state_.cache.Find(device, problem);
  if (attempts_.empty()) return entry;
  if (const Attempt* const attempt = AttemptAt(EntryIdOf(device, problem))) {
    MergeMeasurements(attempt->measurements, entry.measurements);
  }
  return entry;
}

LookupOutcome TimingLookup::ReasonFor(EntryId id, LookupOutcome reason) const {
  const Attempt* const attempt = AttemptAt(id);
  return attempt != nullptr && attempt->short_of_memory ? LookupOutcome::kUnmeasured : reason;
}

void TimingLookup::Remember(EntryId id, Attempt attempt) {
  // An entry may be completed in several attempts, and counts under the reason for the first.
  if (const Attempt* const earlier = AttemptAt(id)) attempt.reason = earlier->reason;
  attempts_.insert_or_assign(id, std::move(attempt));
}

const TimingLookup::Attempt* TimingLookup::AttemptAt(EntryId id) const {
  const auto found = attempts_.find(id);
  return found == attempts_.end() ? nullptr : &found->second;
}

}  // namespace opserve
