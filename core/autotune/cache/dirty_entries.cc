#include "core/autotune/cache/dirty_entries.h"

#include <utility>

namespace opserve {

void DirtyEntries::MarkChanged(EntryId id) {
  const std::scoped_lock lock(mutex_);
  unsaved_[id] = Change::kMeasurements;
}

void DirtyEntries::MarkUsed(std::span<const EntryId> ids) {
  const std::scoped_lock lock(mutex_);
  for (const EntryId id : ids) unsaved_.try_emplace(id, Change::kUse);
}

void DirtyEntries::MarkRowsStale(const CacheEntry& entry) {
  const std::scoped_lock lock(mutex_);
  removed_[entry.id()] = {entry.device, entry.problem};
}

void DirtyEntries::SetUnshared(EntryId id, bool unshared) {
  const std::scoped_lock lock(mutex_);
  if (unshared) {
    unshared_.insert(id);
  } else {
    unshared_.erase(id);
  }
}

void DirtyEntries::MarkErased(const CacheEntry& entry, size_t max_removals) {
  const EntryId id = entry.id();
  const std::scoped_lock lock(mutex_);
  if (removed_.size() < max_removals) removed_[id] = {entry.device, entry.problem};
  unsaved_.erase(id);
  unshared_.erase(id);
}

bool DirtyEntries::HasUnsaved() const {
  const std::scoped_lock lock(mutex_);
  return !removed_.empty() || !unsaved_.empty();
}

DirtyEntries::Unsaved DirtyEntries::TakeUnsaved() {
  const std::scoped_lock lock(mutex_);
  Unsaved unsaved{.changed = std::exchange(unsaved_, {})};
  for (auto& [id, entry] : std::exchange(removed_, {})) unsaved.removed.push_back(std::move(entry));
  return unsaved;
}

void DirtyEntries::PutBack(Unsaved unsaved) {
  const std::scoped_lock lock(mutex_);
  for (CacheEntry& entry : unsaved.removed) {
    const EntryId id = entry.id();
    removed_[id] = std::move(entry);
  }
  for (const auto& [id, change] : unsaved.changed) unsaved_[id] = Change::kMeasurements;
}

std::vector<EntryId> DirtyEntries::TakeUnshared(size_t max_count) {
  const std::scoped_lock lock(mutex_);
  std::vector<EntryId> ids;
  while (!unshared_.empty() && ids.size() < max_count) {
    ids.push_back(unshared_.extract(unshared_.begin()).value());
  }
  return ids;
}

}  // namespace opserve
