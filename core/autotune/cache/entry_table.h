#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_ENTRY_TABLE_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_ENTRY_TABLE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/autotune/cache/outbox.h"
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
  std::optional<CacheEntry> Get(EntryId id) const;
  std::vector<std::string> Problems(const std::string& device, const std::string& family,
                                    uint64_t since) const;

  // Those that have measurements, the most used first.
  std::vector<EntryId> Select(const EntryFilter& filter) const;

  // Takes in what the file holds.
  void Restore(std::vector<CacheEntry> entries);

  // Does not call the listeners, so that many merges can share one call.
  void Merge(CacheEntry entry, Source source, MergeCounts& counts);

  // Removes the measurements of one version, or all if `version` is empty.
  void Remove(EntryId id, const std::string& version);

  void NoteDamagedInFile(const std::string& device, const std::string& problem);
  void NoteDamagedInStore(EntryId id);
  void Use(std::span<const EntryId> ids);

  uint64_t generation() const { return generation_; }
  bool ChangedSince(uint64_t generation, std::span<const EntryId> ids) const;
  Listeners& listeners() { return listeners_; }

  // Sets the sizes of the families in `stats.lookups`, the bytes and the evictions.
  void Describe(CacheStats& stats) const;

  // Each change is noted there.
  Outbox& outbox() { return outbox_; }
  void MarkAllUnsaved();

  // Marks all entries of one of our devices. From now on removals leave a trace for the replicas.
  void MarkUnshared(const std::string& device);

 private:
  struct Slot {
    CacheEntry entry;
    uint64_t changed = 0;  // The generation.
    bool damaged = false;
  };
  enum class Loss : uint8_t { kEvicted, kDamaged };

  bool IsOurs(const CacheEntry& entry) const;
  Slot& FindOrAdd(EntryId id, const CacheEntry& key);
  void Account(const CacheEntry& entry, int64_t sign);
  void NoteChange(EntryId id, Slot& slot);
  void NoteLoss(EntryId id, Loss loss);
  void Erase(EntryId id);
  void MakeRoom(std::optional<EntryId> newcomer);

  std::atomic<uint64_t> max_bytes_;
  const std::vector<std::string> devices_;
  Listeners listeners_;
  Outbox outbox_;
  std::atomic<uint64_t> generation_ = 0;

  mutable std::mutex mutex_;
  absl::flat_hash_map<EntryId, Slot> slots_;
  absl::flat_hash_map<EntryId, Loss> losses_;
  uint64_t last_removal_ = 0;  // The generation.
  uint64_t bytes_ = 0;
  uint64_t evictions_ = 0;
  std::map<std::string, uint64_t> sizes_;
  bool shared_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_ENTRY_TABLE_H_
