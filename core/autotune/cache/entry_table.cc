#include "core/autotune/cache/entry_table.h"

#include <algorithm>
#include <bit>
#include <ctime>
#include <tuple>

#include "absl/strings/match.h"

namespace opserve {
namespace {

// Each doubling of an entry's uses protects it from eviction like a use this many seconds later.
constexpr int64_t kSecondsPerDoubling = 600;
// An entry in use is sent again this often, so that the replicas do not evict it.
constexpr int64_t kSecondsPerSharedUse = 3600;
// Limits the records that are kept about entries that are gone.
constexpr size_t kMaxAbsences = 1 << 16;
constexpr size_t kMaxOtherDevices = 32;

// The entry with the lowest score is evicted first.
int64_t RetentionScore(const CacheEntry& entry) {
  return entry.last_used + kSecondsPerDoubling * static_cast<int64_t>(std::bit_width(entry.uses));
}

// Applies the whole filter except `other_devices`.
bool Matches(const CacheEntry& entry, const EntryFilter& filter, int64_t now) {
  const auto of_version = [&](const Measurement& measurement) {
    return filter.version.empty() || measurement.version == filter.version;
  };
  return std::ranges::any_of(entry.measurements, of_version) &&
         (filter.family.empty() || entry.family == filter.family) &&
         absl::StrContains(entry.device, filter.device) &&
         absl::StrContains(entry.problem, filter.problem) &&
         (filter.unused_seconds <= 0 || now - entry.last_used >= filter.unused_seconds);
}

}  // namespace

bool EntryTable::IsLocal(const CacheEntry& entry) const {
  return std::ranges::count(devices_, entry.device) > 0;
}

void EntryTable::LimitGrowth(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  max_bytes_ = std::min<uint64_t>(max_bytes_, std::max(bytes, bytes_));
}

TuningCache::Entry EntryTable::Find(const std::string& device, const std::string& problem) const {
  const EntryId id = EntryIdOf(device, problem);
  const std::scoped_lock lock(mutex_);
  TuningCache::Entry found;
  if (const auto absence = absences_.find(id); absence != absences_.end()) {
    (absence->second == Absence::kEvicted ? found.evicted : found.damaged) = true;
  }
  const auto slot = slots_.find(id);
  if (slot != slots_.end() && slot->second.entry.problem == problem &&
      slot->second.entry.device == device) {
    found.measurements = slot->second.entry.measurements;
    found.damaged |= slot->second.damaged;
  }
  return found;
}

bool EntryTable::Contains(EntryId id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = slots_.find(id);
  return found != slots_.end() && !found->second.entry.measurements.empty();
}

std::optional<CacheEntry> EntryTable::Get(EntryId id) const {
  const std::scoped_lock lock(mutex_);
  const auto slot = slots_.find(id);
  return slot == slots_.end() ? std::nullopt : std::optional(slot->second.entry);
}

std::vector<std::string> EntryTable::Problems(const std::string& device, const std::string& family,
                                              uint64_t since) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> problems;
  for (const auto& [id, slot] : slots_) {
    const CacheEntry& entry = slot.entry;
    if (slot.changed > since && entry.family == family && entry.device == device &&
        !entry.measurements.empty()) {
      problems.push_back(entry.problem);
    }
  }
  std::ranges::sort(problems);
  return problems;
}

std::vector<std::string> EntryTable::DevicesLike(const std::string& device) const {
  std::vector<std::string> alike;
  {
    const std::scoped_lock lock(mutex_);
    std::ranges::copy_if(other_devices_, std::back_inserter(alike),
                         [&](const std::string& other) { return AreAlike(device, other); });
  }
  std::ranges::stable_sort(alike, std::greater(), [&](const std::string& other) {
    return std::ranges::mismatch(device, other).in1 - device.begin();
  });
  return alike;
}

std::vector<EntryId> EntryTable::Select(const EntryFilter& filter) const {
  const int64_t now = std::time(nullptr);
  std::vector<std::pair<uint64_t, EntryId>> ranked;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [id, slot] : slots_) {
      if (filter.other_devices && IsLocal(slot.entry)) continue;
      if (Matches(slot.entry, filter, now)) ranked.emplace_back(slot.entry.uses, id);
    }
  }
  std::ranges::sort(ranked, std::greater());
  std::vector<EntryId> ids;
  for (const auto& [uses, id] : ranked) ids.push_back(id);
  return ids;
}

EntryTable::Slot& EntryTable::FindOrAdd(EntryId id, const CacheEntry& key) {
  const auto known = slots_.find(id);
  if (known != slots_.end()) {
    const CacheEntry& entry = known->second.entry;
    if (entry.problem == key.problem && entry.device == key.device) return known->second;
    Erase(id);  // A hash collision: the new key replaces the old one.
  }
  if (!IsLocal(key) && other_devices_.size() < kMaxOtherDevices) other_devices_.insert(key.device);
  Slot& slot = slots_[id];
  slot.entry = {key.device, key.problem, key.family};
  UpdateTotals(slot.entry, 1);
  return slot;
}

void EntryTable::UpdateTotals(const CacheEntry& entry, int64_t sign) {
  bytes_ += sign * entry.bytes();
  if (entry.measurements.empty() || !IsLocal(entry)) return;
  sizes_[entry.family] += sign;
  if (sizes_[entry.family] == 0) sizes_.erase(entry.family);
}

void EntryTable::Restore(std::vector<CacheEntry> entries) {
  const std::scoped_lock lock(mutex_);
  ++generation_;
  for (CacheEntry& entry : entries) {
    Slot& slot = FindOrAdd(entry.id(), entry);
    UpdateTotals(slot.entry, -1);
    const std::vector<Measurement> unsorted = std::exchange(entry.measurements, {});
    slot.entry = std::move(entry);
    MergeMeasurements(unsorted, slot.entry.measurements);
    slot.changed = generation_;
    UpdateTotals(slot.entry, 1);
  }
  if (bytes_ > max_bytes_) Evict(std::nullopt);
}

void EntryTable::Merge(CacheEntry entry, Source source, MergeCounts& counts) {
  const EntryId id = entry.id();
  const std::scoped_lock lock(mutex_);
  Slot& slot = FindOrAdd(id, entry);
  CacheEntry& known = slot.entry;
  const bool was_empty = known.measurements.empty();
  if (source != Source::kReplica) entry.edition = known.edition;

  UpdateTotals(known, -1);
  bool changed = entry.edition > known.edition;
  if (changed) {
    if (!was_empty) dirty_.MarkRowsStale(known);
    known.measurements.clear();
    known.edition = entry.edition;
  }
  if (entry.edition == known.edition) {
    changed |= MergeMeasurements(entry.measurements, known.measurements);
  }
  if (was_empty || source == Source::kTuner) known.family = entry.family;
  UpdateTotals(known, 1);

  known.uses = std::max(known.uses, entry.uses);
  if (changed || source != Source::kImport) {
    known.last_used = std::max(known.last_used, std::min(entry.last_used, std::time(nullptr)));
  }
  ++(!changed ? counts.unchanged : was_empty ? counts.added : counts.updated);
  if (!IsLocal(known)) ++counts.for_other_devices;
  if (changed) RecordChange(id, slot);
  if (source == Source::kReplica) {
    // Send our copy back only if it has something that the replica's lacks.
    std::vector<Measurement> theirs;
    MergeMeasurements(entry.measurements, theirs);
    dirty_.SetUnshared(
        id, entry.edition < known.edition || MergeMeasurements(known.measurements, theirs));
  }
  if (bytes_ > max_bytes_) Evict(id);
}

void EntryTable::Remove(EntryId id, const std::string& version) {
  const std::scoped_lock lock(mutex_);
  const auto found = slots_.find(id);
  if (found == slots_.end()) return;
  CacheEntry& entry = found->second.entry;
  UpdateTotals(entry, -1);
  std::erase_if(entry.measurements, [&](const Measurement& measurement) {
    return version.empty() || measurement.version == version;
  });
  ++entry.edition;
  UpdateTotals(entry, 1);
  dirty_.MarkRowsStale(entry);
  RecordChange(id, found->second);
  if (entry.measurements.empty() && !(shared_ && IsLocal(entry))) {
    Erase(id);
    last_removal_ = generation_;
  }
}

void EntryTable::RecordChange(EntryId id, Slot& slot) {
  slot.changed = ++generation_;
  if (std::exchange(slot.damaged, false)) dirty_.MarkRowsStale(slot.entry);
  absences_.erase(id);
  dirty_.MarkChanged(id);
  if (shared_ && IsLocal(slot.entry)) dirty_.SetUnshared(id, true);
}

void EntryTable::RecordAbsence(EntryId id, Absence absence) {
  if (absences_.size() >= kMaxAbsences) absences_.clear();
  absences_[id] = absence;
}

void EntryTable::RecordDamagedInFile(const std::string& device, const std::string& problem) {
  const std::scoped_lock lock(mutex_);
  FindOrAdd(EntryIdOf(device, problem), {device, problem}).damaged = true;
}

void EntryTable::RecordDamagedInStore(EntryId id) {
  const std::scoped_lock lock(mutex_);
  if (slots_.contains(id)) {
    dirty_.SetUnshared(id, true);
  } else {
    RecordAbsence(id, Absence::kDamaged);
  }
}

void EntryTable::Erase(EntryId id) {
  const auto slot = slots_.find(id);
  UpdateTotals(slot->second.entry, -1);
  dirty_.MarkErased(slot->second.entry, std::max(kMaxAbsences, slots_.size()));
  slots_.erase(slot);
}

// Frees a tenth of the limit at a time, so that ranking all entries is rare.
void EntryTable::Evict(std::optional<EntryId> keep) {
  std::vector<std::tuple<int64_t, uint64_t, EntryId>> ranked;
  for (const auto& [id, slot] : slots_) {
    if (id != keep) ranked.emplace_back(RetentionScore(slot.entry), slot.changed, id);
  }
  std::ranges::sort(ranked);
  for (const auto& [score, changed, id] : ranked) {
    if (bytes_ <= max_bytes_ - max_bytes_ / 10) break;
    if (!slots_[id].entry.measurements.empty()) {
      ++evictions_;
      RecordAbsence(id, Absence::kEvicted);
    }
    Erase(id);
  }
}

void EntryTable::Use(std::span<const EntryId> ids) {
  const int64_t now = std::time(nullptr);
  const std::scoped_lock lock(mutex_);
  for (const EntryId id : ids) {
    const auto slot = slots_.find(id);
    if (slot == slots_.end()) continue;
    CacheEntry& entry = slot->second.entry;
    if (shared_ && entry.last_used / kSecondsPerSharedUse < now / kSecondsPerSharedUse) {
      dirty_.SetUnshared(id, true);
    }
    ++entry.uses;
    entry.last_used = now;
  }
  dirty_.MarkUsed(ids);
}

bool EntryTable::ChangedSince(uint64_t generation, std::span<const EntryId> ids) const {
  if (generation == generation_ || ids.empty()) return false;
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(ids, [&](EntryId id) {
    const auto slot = slots_.find(id);
    return (slot == slots_.end() ? last_removal_ : slot->second.changed) > generation;
  });
}

void EntryTable::Describe(CacheStats& stats) const {
  const std::scoped_lock lock(mutex_);
  // Only known families are reported. An import may name any, and they become labels of metrics.
  for (const auto& [family, counts] : stats.lookups) {
    const auto size = sizes_.find(family);
    stats.sizes[family] = size == sizes_.end() ? 0 : size->second;
  }
  stats.bytes = bytes_;
  stats.max_bytes = max_bytes_;
  stats.evictions = evictions_;
}

void EntryTable::MarkAllUnsaved() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, slot] : slots_) dirty_.MarkChanged(id);
}

void EntryTable::MarkUnshared(const std::string& device) {
  const std::scoped_lock lock(mutex_);
  shared_ = true;
  for (const auto& [id, slot] : slots_) {
    if (slot.entry.device == device) dirty_.SetUnshared(id, true);
  }
}

}  // namespace opserve
