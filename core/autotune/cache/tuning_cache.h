#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_TUNING_CACHE_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_TUNING_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/autotune/cache/cache_entry.h"
#include "core/autotune/cache/listeners.h"
#include "core/autotune/cache/lookups.h"
#include "core/autotune/cache/measurement.h"
#include "core/autotune/cache/replicated_store.h"
#include "core/base/status.h"

namespace opserve {

class EntryFile;
class EntryTable;
class Peers;
class RecentLookups;

struct CacheOptions {
  std::filesystem::path folder;  // Empty keeps everything in memory.
  uint64_t max_bytes = uint64_t{256} << 20;
  // If set, the entries do not change after start-up, and only rules are written to disk.
  bool read_only = false;
};

struct SharingStats {
  bool enabled = false;
  bool connected = false;
  uint64_t errors = 0;
  uint64_t received = 0;  // Entries and documents that changed our copy.
  uint64_t sent = 0;
  uint64_t rejected = 0;  // Values that failed validation.
  uint64_t leases_won = 0;
  uint64_t leases_lost = 0;
};

struct CacheStats {
  static constexpr int kRecentSeconds = 60;

  Lookups lookups;                        // Since the start. It has the same families as `sizes`.
  Lookups recent;                         // In the last kRecentSeconds, with the same families.
  std::map<std::string, uint64_t> sizes;  // Problems with an entry for our devices, by family.
  uint64_t measurements = 0;              // Tactics measured since the start.
  uint64_t failed_tactics = 0;            // Those of them that failed or gave a wrong result.
  double tuning_seconds = 0;
  double saved_seconds = 0;
  uint64_t bytes = 0;  // The size of the entries of all devices.
  uint64_t max_bytes = 0;
  uint64_t evictions = 0;
  uint64_t store_errors = 0;  // Errors in reading or writing the local files.
  uint64_t damaged_rows = 0;
  SharingStats sharing;
};

// The exclusive right, among replicas, to tune one problem. Destroying it releases it, which must
// happen before the cache is destroyed.
using Lease = std::shared_ptr<void>;

// The autotune cache: measurements by device and problem, with the statistics of their use. It also
// owns the stores of rules and hot shapes, which are saved and shared with it. Thread-safe.
class TuningCache {
 public:
  struct Entry {
    std::vector<Measurement> measurements;  // For all library versions.
    bool damaged = false;                   // A stored or shared copy failed its checks.
    bool evicted = false;                   // It was evicted to keep the cache within its size.
  };

  // `devices` are the fingerprints of this server's devices.
  TuningCache(CacheOptions options, std::vector<std::string> devices);
  ~TuningCache();

  // Does not count as a use.
  Entry Find(const std::string& device, const std::string& problem) const;

  bool Contains(const std::string& device, const std::string& problem) const;

  // The problems that have measurements, and that changed after generation `since`.
  std::vector<std::string> Problems(const std::string& device, const std::string& family,
                                    uint64_t since = 0) const;

  // See EntryTable::DevicesLike.
  std::vector<std::string> DevicesLike(const std::string& device) const;

  // Merges rows that took `seconds` to measure. A read-only cache only counts them.
  void Add(const std::vector<CacheRow>& rows, double seconds);

  // Returns nothing if another replica is tuning the problem. Call Find again afterwards in either
  // case, because the shared store's copy of the entry arrives with the reply. It waits half a
  // second at most. If the store is absent, down or slow, it grants the lease at once.
  std::optional<Lease> TryLease(const std::string& device, const std::string& problem);

  // Grows when measurements arrive from any source or are pruned, but not on eviction.
  uint64_t generation() const;
  bool ChangedSince(uint64_t generation, std::span<const EntryId> ids) const;

  // `changed` is called after the generation has grown.
  [[nodiscard]] Subscription Watch(std::function<void()> changed);

  // Records that a run used these entries, which delays their eviction.
  void Use(std::span<const EntryId> ids);

  // Adds lookups, and the time that tuning saved, to the statistics.
  void Count(const Lookups& lookups, double saved_seconds = 0);

  // Makes a family show in the statistics before its first lookup.
  void DeclareFamily(const std::string& family);

  CacheStats Stats() const;

  // Returns the ids of the matching entries of all devices, the most used first. Callers Get them
  // one by one, because copying them all would double the memory of the cache.
  std::vector<EntryId> Select(const EntryFilter& filter = {}) const;
  std::optional<CacheEntry> Get(EntryId id) const;  // Nothing if it has been removed since.

  // These remove entries from memory, the file and the replicas, and return how many matched.
  absl::StatusOr<uint64_t> Prune(const EntryFilter& filter);
  absl::StatusOr<uint64_t> Clear() { return Prune({}); }
  // Likewise, so that they are measured again. A read-only cache keeps them.
  void Remove(std::span<const EntryId> ids);

  ReplicatedStore& rules() { return rules_; }
  ReplicatedStore& hot_shapes() { return hot_shapes_; }

  const CacheOptions& options() const { return options_; }

  // The rest is for imports and for sharing.

  absl::Status CheckWritable() const;
  MergeCounts Import(std::vector<CacheEntry> entries);
  EntryTable& entries() { return *entries_; }
  void SetPeers(std::unique_ptr<Peers> peers);  // Call it at most once.

 private:
  Peers* peers() const;

  const CacheOptions options_;
  const std::unique_ptr<EntryTable> entries_;
  std::unique_ptr<EntryFile> file_;
  Subscription entries_changed_;
  ReplicatedStore rules_;
  ReplicatedStore hot_shapes_;

  mutable std::mutex mutex_;
  CacheStats stats_;
  const std::unique_ptr<RecentLookups> recent_;
  std::unique_ptr<Peers> peers_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_TUNING_CACHE_H_
