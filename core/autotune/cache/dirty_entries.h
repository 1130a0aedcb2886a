#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_DIRTY_ENTRIES_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_DIRTY_ENTRIES_H_

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/autotune/cache/cache_entry.h"

namespace opserve {

// Tracks the entries whose changes have not been written to the file ("unsaved") or sent to the
// replicas ("unshared"). Thread-safe.
class DirtyEntries {
 public:
  enum class Change : uint8_t { kUse, kMeasurements };

  // Changes for the file. Apply the removals first, since an entry may be in both lists.
  struct Unsaved {
    std::vector<CacheEntry> removed;  // Only `device` and `problem` are set.
    std::map<EntryId, Change> changed;
  };

  void MarkChanged(EntryId id);
  void MarkUsed(std::span<const EntryId> ids);
  // Has the entry's rows deleted from the file before it is written again.
  void MarkRowsStale(const CacheEntry& entry);
  void SetUnshared(EntryId id, bool unshared);

  // Records that an entry has left the table. At most `max_removals` are remembered, in case the
  // file stays unwritable. The next start evicts the rest.
  void MarkErased(const CacheEntry& entry, size_t max_removals);

  bool HasUnsaved() const;
  Unsaved TakeUnsaved();
  // Marks changes as unsaved again after a failed write.
  void PutBack(Unsaved unsaved);

  std::vector<EntryId> TakeUnshared(size_t max_count);

 private:
  mutable std::mutex mutex_;
  absl::flat_hash_map<EntryId, CacheEntry> removed_;
  std::map<EntryId, Change> unsaved_;
  std::set<EntryId> unshared_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_DIRTY_ENTRIES_H_
