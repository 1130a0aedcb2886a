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

#include "core/base/status.h"
#include "core/autotune/cache/cache_entry.h"
#include "core/autotune/cache/documents.h"
#include "core/autotune/cache/listeners.h"
#include "core/autotune/cache/lookups.h"
#include "core/autotune/cache/measurement.h"

namespace opserve {

class EntryFile;
class EntryTable;
class Peers;
class RecentLookups;

struct CacheOptions {
  std::filesystem::path folder;  // Empty keeps everything in memory.
  uint64_t max_bytes = uint64_t{256} << 20;
  // The entries stay as they are at the start, and nothing is written but rules.
  bool read_only = false;
};

struct SharingStats {
  bool enabled = false;
  bool connected = false;
  uint64_t errors = 0;
  uint64_t received = 0;  // Entries and documents that were news.
  uint64_t sent = 0;
  uint64_t rejected = 0;  // Values that failed validation.
  uint64_t leases_won = 0;
  uint64_t leases_lost = 0;
};

struct CacheStats {
  static constexpr int kRecentSeconds = 60;

  Lookups lookups;                        // Since the start. It has every family that `sizes` has.
  Lookups recent;                         // In the last kRecentSeconds, with the same families.
  std::map<std::string, uint64_t> sizes;  // Problems with an entry for our devices, by family.
  uint64_t measurements = 0;              // Tactics measured since the start.
  uint64_t failed_tactics = 0;            // Those of them that failed or gave a wrong result.
  double tuning_seconds = 0;
  double saved_seconds = 0;
  uint64_t bytes = 0;  // Of the entries of all devices.
  uint64_t max_bytes = 0;
  uint64_t evictions = 0;
  uint64_t store_errors = 0;  // Of the local files.
  uint64_t damaged_rows = 0;
  SharingStats sharing;
};

// The right to tune one problem for all replicas. It lasts until it is dropped, which must be
// before the cache is.
using Lease = std::shared_ptr<void>;

// What has been measured, and how often it was of use. Thread-safe.
class TuningCache {
 public:
  struct Entry {
    std::vector<Measurement> measurements;  // Of all library versions.
    bool damaged = false;                   // A stored or shared copy failed its checks.
    bool evicted = false;                   // It made room for others.
  };

  // `devices` are the fingerprints of this server's devices.
  TuningCache(CacheOptions options, std::vector<std::string> devices);
  ~TuningCache();

  // Does not count as a use.
  Entry Find(const std::string& device, const std::string& problem) const;

  // The problems that have measurements, and that changed after generation `since`.
  std::vector<std::string> Problems(const std::string& device, const std::string& family,
                                    uint64_t since = 0) const;

  // Merges rows that took `seconds` to measure. A read-only cache only counts them.
  void Add(const std::vector<CacheRow>& rows, double seconds);

  // Nothing if another replica is tuning the problem. Find the entry again afterwards either way,
  // since the shared store's copy comes with the answer. It waits half a second at most, and not at
  // all for a store that is absent, down or slow: the lease is then ours.
  std::optional<Lease> TryLease(const std::string& device, const std::string& problem);

  // Grows when measurements arrive or are pruned, from any source. Evictions leave it alone.
  uint64_t generation() const;
  bool ChangedSince(uint64_t generation, std::span<const EntryId> ids) const;

  // `changed` is called after the generation has grown.
  [[nodiscard]] Subscription Watch(std::function<void()> changed);

  // Notes a run that relied on these entries, which keeps them from eviction.
  void Use(std::span<const EntryId> ids);

  void Count(const Lookups& lookups, double saved_seconds = 0);

  // Makes a family show in the statistics before its first lookup.
  void DeclareFamily(const std::string& family);

  CacheStats Stats() const;

  // The entries of all devices, the most used first. Callers get them one by one, since a copy of
  // all would double the cache's memory.
  std::vector<EntryId> Select(const EntryFilter& filter = {}) const;
  std::optional<CacheEntry> Get(EntryId id) const;  // Nothing if it has gone since.

  // Each removes entries from memory, the file and the replicas, and returns how many it touched.
  absl::StatusOr<uint64_t> Prune(const EntryFilter& filter);
  absl::StatusOr<uint64_t> Clear() { return Prune({}); }

  Documents& rules() { return rules_; }
  Documents& hot_shapes() { return hot_shapes_; }

  const CacheOptions& options() const { return options_; }

  // The rest is for imports and for sharing.

  absl::Status CheckWritable() const;
  MergeCounts Import(std::vector<CacheEntry> entries);
  EntryTable& entries() { return *entries_; }
  void Join(std::unique_ptr<Peers> peers);  // At most once.

 private:
  Peers* peers() const;

  const CacheOptions options_;
  const std::unique_ptr<EntryTable> entries_;
  std::unique_ptr<EntryFile> file_;
  Subscription entries_changed_;
  Documents rules_;
  Documents hot_shapes_;

  mutable std::mutex mutex_;
  CacheStats stats_;
  const std::unique_ptr<RecentLookups> recent_;
  std::unique_ptr<Peers> peers_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_TUNING_CACHE_H_
