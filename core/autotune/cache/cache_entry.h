#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_ENTRY_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_ENTRY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/autotune/cache/measurement.h"

namespace opserve {

// A hash of a device's fingerprint and a problem's text, the same on every server.
using EntryId = uint64_t;
EntryId EntryIdOf(std::string_view device, std::string_view problem);

// All that is known of one problem on one kind of device.
struct CacheEntry {
  std::string device;
  std::string problem;
  std::string family;
  std::vector<Measurement> measurements;  // Of all library versions, by tactic and version.
  uint64_t uses = 0;
  int64_t last_used = 0;  // In Unix seconds.
  // How often measurements were removed. Of two replicas' copies the later edition wins, so that
  // what one removes does not come back from another.
  uint64_t edition = 0;

  EntryId id() const { return EntryIdOf(device, problem); }
  uint64_t bytes() const;  // About what it takes in the file.
};

// Selects entries. Each field that is set must match.
struct EntryFilter {
  std::string device;   // Part of the fingerprint.
  std::string family;   // All of it.
  std::string problem;  // Part of the text.
  std::string version;  // A library version. Pruning then removes only its measurements.
  int64_t unused_seconds = 0;
  bool other_devices = false;  // Those that this server does not have.
};

struct MergeCounts {
  uint64_t added = 0;
  uint64_t updated = 0;
  uint64_t unchanged = 0;
};

// Of two measurements of one tactic and version, a failure wins, and else the faster, since noise
// only adds time. The order of merges thus does not matter. Returns whether `known` changed.
bool MergeMeasurements(const std::vector<Measurement>& more, std::vector<Measurement>& known);

// For entries from outside this process.
absl::Status Validate(const CacheEntry& entry);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_ENTRY_H_
