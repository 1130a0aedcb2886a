#include "core/autotune/cache/outbox.h"

#include <utility>

namespace opserve {

void Outbox::Save(EntryId id) {
  const std::scoped_lock lock(mutex_);
  unsaved_[id] = Change::kMeasurements;
}

void Outbox::SaveUses(std::span<const EntryId> ids) {
  const std::scoped_lock lock(mutex_);
  for (const EntryId id : ids) unsaved_.try_emplace(id, Change::kUse);
}

void Outbox::DeleteRows(const CacheEntry& entry) {
  const std::scoped_lock lock(mutex_);
  removed_[entry.id()] = {entry.device, entry.problem};
}

void Outbox::SetUnshared(EntryId id, bool unshared) {
  const std::scoped_lock lock(mutex_);
  if (unshared) {
    unshared_.insert(id);
  } else {
    unshared_.erase(id);
  }
}

void Outbox::Drop(const CacheEntry& entry, size_t most_removals) {
  const EntryId id = entry.id();
  const std::scoped_lock lock(mutex_);
  if (removed_.size() < most_removals) removed_[id] = {entry.device, entry.problem};
  unsaved_.erase(id);
  unshared_.erase(id);
}

bool Outbox::HasUnsaved() const {
  const std::scoped_lock lock(mutex_);
  return !removed_.empty() || !unsaved_.empty();
}

Outbox::Unsaved Outbox::TakeUnsaved() {
  const std::scoped_lock lock(mutex_);
  Unsaved unsaved{.changed = std::exchange(unsaved_, {})};
  for (auto& [id, entry] : std::exchange(removed_, {})) unsaved.removed.push_back(std::move(entry));
  return unsaved;
}

void Outbox::PutBack(Unsaved unsaved) {
  const std::scoped_lock lock(mutex_);
  for (CacheEntry& entry : unsaved.removed) {
    const EntryId id = entry.id();
    removed_[id] = std::move(entry);
  }
  for (const auto& [id, change] : unsaved.changed) unsaved_[id] = Change::kMeasurements;
}

std::vector<EntryId> Outbox::TakeUnshared(size_t most) {
  const std::scoped_lock lock(mutex_);
  std::vector<EntryId> ids;
  while (!unshared_.empty() && ids.size() < most) {
    ids.push_back(unshared_.extract(unshared_.begin()).value());
  }
  return ids;
}

}  // namespace opserve
