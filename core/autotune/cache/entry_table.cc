#include "core/autotune/cache/entry_table.h"

#include <algorithm>
#include <bit>
#include <ctime>
#include <tuple>

#include "absl/strings/match.h"

namespace opserve {
namespace {

// Each doubling of an entry's uses counts as much as a last use this much later.
constexpr int64_t kSecondsPerDoubling = 600;
// Replicas hear that an entry is still in use this often.
constexpr int64_t kSecondsPerSharedUse = 3600;
// Bounds the notes on entries that are gone.
constexpr size_t kMostNotes = 1 << 16;

int64_t WorthOf(const CacheEntry& entry) {
  return entry.last_used + kSecondsPerDoubling * static_cast<int64_t>(std::bit_width(entry.uses));
}

// By all of the filter but `other_devices`.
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

bool EntryTable::IsOurs(const CacheEntry& entry) const {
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
  if (const auto loss = losses_.find(id); loss != losses_.end()) {
    (loss->second == Loss::kEvicted ? found.evicted : found.damaged) = true;
  }
  const auto slot = slots_.find(id);
  if (slot != slots_.end() && slot->second.entry.problem == problem &&
      slot->second.entry.device == device) {
    found.measurements = slot->second.entry.measurements;
    found.damaged |= slot->second.damaged;
  }
  return found;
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

std::vector<EntryId> EntryTable::Select(const EntryFilter& filter) const {
  const int64_t now = std::time(nullptr);
  std::vector<std::pair<uint64_t, EntryId>> ranked;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [id, slot] : slots_) {
      if (filter.other_devices && IsOurs(slot.entry)) continue;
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
    Erase(id);  // Two keys have one hash.
  }
  Slot& slot = slots_[id];
  slot.entry = {key.device, key.problem, key.family};
  Account(slot.entry, 1);
  return slot;
}

void EntryTable::Account(const CacheEntry& entry, int64_t sign) {
  bytes_ += sign * entry.bytes();
  if (entry.measurements.empty() || !IsOurs(entry)) return;
  sizes_[entry.family] += sign;
  if (sizes_[entry.family] == 0) sizes_.erase(entry.family);
}

void EntryTable::Restore(std::vector<CacheEntry> entries) {
  const std::scoped_lock lock(mutex_);
  ++generation_;
  for (CacheEntry& entry : entries) {
    Slot& slot = FindOrAdd(entry.id(), entry);
    Account(slot.entry, -1);
    const std::vector<Measurement> unsorted = std::exchange(entry.measurements, {});
    slot.entry = std::move(entry);
    MergeMeasurements(unsorted, slot.entry.measurements);
    slot.changed = generation_;
    Account(slot.entry, 1);
  }
  if (bytes_ > max_bytes_) MakeRoom(std::nullopt);
}

void EntryTable::Merge(CacheEntry entry, Source source, MergeCounts& counts) {
  const EntryId id = entry.id();
  const std::scoped_lock lock(mutex_);
  Slot& slot = FindOrAdd(id, entry);
  CacheEntry& known = slot.entry;
  const bool was_empty = known.measurements.empty();
  if (source != Source::kReplica) entry.edition = known.edition;

  Account(known, -1);
  bool changed = entry.edition > known.edition;
  if (changed) {
    if (!was_empty) outbox_.DeleteRows(known);
    known.measurements.clear();
    known.edition = entry.edition;
  }
  if (entry.edition == known.edition) {
    changed |= MergeMeasurements(entry.measurements, known.measurements);
  }
  if (was_empty || source == Source::kTuner) known.family = entry.family;
  Account(known, 1);

  known.uses = std::max(known.uses, entry.uses);
  if (changed || source != Source::kImport) {
    known.last_used = std::max(known.last_used, std::min(entry.last_used, std::time(nullptr)));
  }
  ++(!changed ? counts.unchanged : was_empty ? counts.added : counts.updated);
  if (changed) NoteChange(id, slot);
  if (source == Source::kReplica) {
    std::vector<Measurement> theirs;
    MergeMeasurements(entry.measurements, theirs);
    outbox_.SetUnshared(
        id, entry.edition < known.edition || MergeMeasurements(known.measurements, theirs));
  }
  if (bytes_ > max_bytes_) MakeRoom(id);
}

void EntryTable::Remove(EntryId id, const std::string& version) {
  const std::scoped_lock lock(mutex_);
  const auto found = slots_.find(id);
  if (found == slots_.end()) return;
  CacheEntry& entry = found->second.entry;
  Account(entry, -1);
  std::erase_if(entry.measurements, [&](const Measurement& measurement) {
    return version.empty() || measurement.version == version;
  });
  ++entry.edition;
  Account(entry, 1);
  outbox_.DeleteRows(entry);
  NoteChange(id, found->second);
  if (entry.measurements.empty() && !(shared_ && IsOurs(entry))) {
    Erase(id);
    last_removal_ = generation_;
  }
}

void EntryTable::NoteChange(EntryId id, Slot& slot) {
  slot.changed = ++generation_;
  if (std::exchange(slot.damaged, false)) outbox_.DeleteRows(slot.entry);
  losses_.erase(id);
  outbox_.Save(id);
  if (shared_ && IsOurs(slot.entry)) outbox_.SetUnshared(id, true);
}

void EntryTable::NoteLoss(EntryId id, Loss loss) {
  if (losses_.size() >= kMostNotes) losses_.clear();
  losses_[id] = loss;
}

void EntryTable::NoteDamagedInFile(const std::string& device, const std::string& problem) {
  const std::scoped_lock lock(mutex_);
  FindOrAdd(EntryIdOf(device, problem), {device, problem}).damaged = true;
}

void EntryTable::NoteDamagedInStore(EntryId id) {
  const std::scoped_lock lock(mutex_);
  if (slots_.contains(id)) {
    outbox_.SetUnshared(id, true);
  } else {
    NoteLoss(id, Loss::kDamaged);
  }
}

void EntryTable::Erase(EntryId id) {
  const auto slot = slots_.find(id);
  Account(slot->second.entry, -1);
  outbox_.Drop(slot->second.entry, std::max(kMostNotes, slots_.size()));
  slots_.erase(slot);
}

// Frees a tenth of the limit at a time, so that ranking all entries is rare.
void EntryTable::MakeRoom(std::optional<EntryId> newcomer) {
  std::vector<std::tuple<int64_t, uint64_t, EntryId>> ranked;
  for (const auto& [id, slot] : slots_) {
    if (id != newcomer) ranked.emplace_back(WorthOf(slot.entry), slot.changed, id);
  }
  std::ranges::sort(ranked);
  for (const auto& [worth, changed, id] : ranked) {
    if (bytes_ <= max_bytes_ - max_bytes_ / 10) break;
    if (!slots_[id].entry.measurements.empty()) {
      ++evictions_;
      NoteLoss(id, Loss::kEvicted);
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
      outbox_.SetUnshared(id, true);
    }
    ++entry.uses;
    entry.last_used = now;
  }
  outbox_.SaveUses(ids);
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
  // An import may name any family, and those must not become labels of metrics.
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
  for (const auto& [id, slot] : slots_) outbox_.Save(id);
}

void EntryTable::MarkUnshared(const std::string& device) {
  const std::scoped_lock lock(mutex_);
  shared_ = true;
  for (const auto& [id, slot] : slots_) {
    if (slot.entry.device == device) outbox_.SetUnshared(id, true);
  }
}

}  // namespace opserve
