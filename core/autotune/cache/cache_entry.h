#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_ENTRY_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_ENTRY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/autotune/cache/measurement.h"
#include "core/base/status.h"

namespace opserve {

// A hash of a device's fingerprint and a problem's text, the same on every server.
using EntryId = uint64_t;
EntryId EntryIdOf(std::string_view device, std::string_view problem);

// All measurements of one problem on one kind of device.
struct CacheEntry {
  std::string device;
  std::string problem;
  std::string family;
  // For all library versions, sorted by tactic and version.
  std::vector<Measurement> measurements;
  uint64_t uses = 0;
  int64_t last_used = 0;  // In Unix seconds.
  // Incremented whenever measurements are pruned. A replica's copy with a higher edition replaces
  // ours, and one with a lower edition is ignored, so pruned measurements do not come back.
  uint64_t edition = 0;

  EntryId id() const { return EntryIdOf(device, problem); }
  uint64_t bytes() const;  // An estimate of its size in the file.
};

// Selects entries. Each field that is set must match.
struct EntryFilter {
  std::string device;   // A substring of the fingerprint.
  std::string family;   // The exact name.
  std::string problem;  // A substring of the text.
  std::string version;  // A library version. Pruning then removes only its measurements.
  int64_t unused_seconds = 0;
  bool other_devices = false;  // Only entries for devices that this server lacks.
};

// How many entries a merge added, changed and left as they were.
struct MergeCounts {
  uint64_t added = 0;
  uint64_t updated = 0;
  uint64_t unchanged = 0;
  uint64_t for_other_devices = 0;  // Those of all three kinds that are for no device of ours.
};

// Whether two fingerprints name the same instruction set, so that one device's timings are a fair
// first guess for the other.
bool AreAlike(std::string_view device, std::string_view other);

// Merges `more` into the sorted list `known`, and returns whether that changed. Between two
// measurements of one tactic and version, a failure wins, and otherwise the faster one does, since
// noise only adds time. The result does not depend on the order or repetition of merges.
bool MergeMeasurements(const std::vector<Measurement>& more, std::vector<Measurement>& known);

// Checks the sizes and ranges of an entry that comes from outside this process.
absl::Status Validate(const CacheEntry& entry);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_ENTRY_H_
