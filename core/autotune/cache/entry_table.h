#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_ENTRY_TABLE_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_ENTRY_TABLE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/autotune/cache/dirty_entries.h"
#include "core/autotune/cache/tuning_cache.h"

namespace opserve {

// The cache's entries in memory, within a size limit. Thread-safe.
class EntryTable {
 public:
  enum class Source : uint8_t { kTuner, kImport, kReplica };

  EntryTable(uint64_t max_bytes, std::vector<std::string> devices)
      : max_bytes_(max_bytes), devices_(std::move(devices)) {}

  const std::vector<std::string>& devices() const { return devices_; }

  // Lowers the size limit to `bytes`, but not so far that an entry is evicted now.
  void LimitGrowth(uint64_t bytes);
  uint64_t max_bytes() const { return max_bytes_; }

  TuningCache::Entry Find(const std::string& device, const std::string& problem) const;
  bool Contains(EntryId id) const;  // Whether it has measurements.
  std::optional<CacheEntry> Get(EntryId id) const;
  std::vector<std::string> Problems(const std::string& device, const std::string& family,
                                    uint64_t since) const;

  // Other devices that have had entries and that are alike, those with the most similar names
  // first.
  std::vector<std::string> DevicesLike(const std::string& device) const;

  // Returns the matching entries that have measurements, the most used first.
  std::vector<EntryId> Select(const EntryFilter& filter) const;

  // Adds the entries that were read from the file.
  void Restore(std::vector<CacheEntry> entries);

  // Merges one entry. Only a replica's edition counts; other sources add to the current edition.
  // The caller notifies the listeners, once for a whole batch of merges.
  void Merge(CacheEntry entry, Source source, MergeCounts& counts);

  // Removes the measurements of one version, or all if `version` is empty.
  void Remove(EntryId id, const std::string& version);

  // These record that a copy of an entry failed its checks, so that it is measured or sent again.
  void RecordDamagedInFile(const std::string& device, const std::string& problem);
  void RecordDamagedInStore(EntryId id);
  void Use(std::span<const EntryId> ids);

  uint64_t generation() const { return generation_; }
  bool ChangedSince(uint64_t generation, std::span<const EntryId> ids) const;
  Listeners& listeners() { return listeners_; }

  // Sets the sizes of the families in `stats.lookups`, the bytes and the evictions.
  void Describe(CacheStats& stats) const;

  // The entries whose changes have not reached the file or the replicas.
  DirtyEntries& dirty() { return dirty_; }
  void MarkAllUnsaved();

  // Marks all of a device's entries as needing to be sent. From then on, a pruned entry stays as a
  // tombstone, so that the replicas learn of its removal.
  void MarkUnshared(const std::string& device);

 private:
  struct Slot {
    CacheEntry entry;
    uint64_t changed = 0;  // The generation of its last change.
    bool damaged = false;
  };
  // Why an entry is absent. It is kept so that a miss can be counted under the right reason.
  enum class Absence : uint8_t { kEvicted, kDamaged };

  bool IsLocal(const CacheEntry& entry) const;
  Slot& FindOrAdd(EntryId id, const CacheEntry& key);
  void UpdateTotals(const CacheEntry& entry, int64_t sign);
  void RecordChange(EntryId id, Slot& slot);
  void RecordAbsence(EntryId id, Absence absence);
  void Erase(EntryId id);
  void Evict(std::optional<EntryId> keep);

  std::atomic<uint64_t> max_bytes_;
  const std::vector<std::string> devices_;
  Listeners listeners_;
  DirtyEntries dirty_;
  std::atomic<uint64_t> generation_ = 0;

  mutable std::mutex mutex_;
  absl::flat_hash_map<EntryId, Slot> slots_;
  absl::flat_hash_map<EntryId, Absence> absences_;
  uint64_t last_removal_ = 0;  // The generation at which an entry was last pruned away.
  uint64_t bytes_ = 0;
  uint64_t evictions_ = 0;
  std::map<std::string, uint64_t> sizes_;
  std::set<std::string> other_devices_;
  bool shared_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_ENTRY_TABLE_H_
