#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_OUTBOX_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_OUTBOX_H_

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/autotune/cache/cache_entry.h"

namespace opserve {

// Notes which entries the file and the replicas have yet to hear of. Thread-safe.
class Outbox {
 public:
  enum class Change : uint8_t { kUse, kMeasurements };

  // Changes for the file, in the order in which to make them.
  struct Unsaved {
    std::vector<CacheEntry> removed;  // Only their keys.
    std::map<EntryId, Change> changed;
  };

  void Save(EntryId id);
  void SaveUses(std::span<const EntryId> ids);
  void DeleteRows(const CacheEntry& entry);
  void SetUnshared(EntryId id, bool unshared);

  // For an entry that is gone. If the file cannot be written for long, no more than `most_removals`
  // are kept, and the next start evicts the rest.
  void Drop(const CacheEntry& entry, size_t most_removals);

  bool HasUnsaved() const;
  Unsaved TakeUnsaved();
  void PutBack(Unsaved unsaved);

  std::vector<EntryId> TakeUnshared(size_t most);

 private:
  mutable std::mutex mutex_;
  absl::flat_hash_map<EntryId, CacheEntry> removed_;
  std::map<EntryId, Change> unsaved_;
  std::set<EntryId> unshared_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_OUTBOX_H_
