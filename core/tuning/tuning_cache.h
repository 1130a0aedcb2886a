#ifndef OPSERVE_CORE_TUNING_TUNING_CACHE_H_
#define OPSERVE_CORE_TUNING_TUNING_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/tuning/cache_file.h"
#include "core/tuning/lookups.h"
#include "core/tuning/measurement.h"

namespace opserve {

struct CacheStats {
  Lookups lookups;                        // Since the start. It has every family that `sizes` has.
  std::map<std::string, uint64_t> sizes;  // Problems with an entry, by family.
  uint64_t measurements = 0;              // Tactics measured since the start.
  double tuning_seconds = 0;
  uint64_t store_errors = 0;
  uint64_t damaged_rows = 0;
};

// What has been measured, and how often it was of use. Thread-safe.
class TuningCache {
 public:
  struct Entry {
    std::vector<Measurement> measurements;  // Of all library versions.
    bool damaged = false;
  };

  // Loads the entries of these device fingerprints. Others stay on disk. With an empty `folder`
  // nothing is stored.
  TuningCache(const std::filesystem::path& folder, const std::vector<std::string>& devices);

  Entry Find(const std::string& device, const std::string& problem) const;

  // Adds rows that took `seconds` to measure.
  void Add(const std::vector<CacheRow>& rows, double seconds);

  void Count(const Lookups& lookups);

  // Makes a family show in the statistics before its first lookup.
  void DeclareFamily(const std::string& family);

  CacheStats Stats() const;

 private:
  void Remember(const CacheRow& row);

  mutable std::mutex mutex_;
  absl::flat_hash_map<std::pair<std::string, std::string>, Entry> entries_;
  CacheStats stats_;
  std::optional<CacheFile> file_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_TUNING_TUNING_CACHE_H_
