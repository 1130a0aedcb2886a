#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_MIRROR_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_MIRROR_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/autotune/cache/tuning_cache.h"
#include "core/autotune/sharing/shared_store.h"

namespace opserve {

// Counts the records exchanged with the store. Thread-safe.
struct TrafficCounts {
  std::atomic<uint64_t> received = 0;
  std::atomic<uint64_t> sent = 0;
  std::atomic<uint64_t> rejected = 0;
};

// Synchronises one part of the cache with its tables in the shared store. The store does not merge:
// a write replaces the value, and a replica that reads a value and has a better one writes again.
// Only the thread of the Replica calls it.
class Mirror {
 public:
  virtual ~Mirror() = default;

  // Forgets what the store is known to hold, so that everything is compared again.
  virtual void Reset() = 0;
  virtual absl::Status Pull(SharedStore& store) = 0;
  virtual absl::Status Push(SharedStore& store) = 0;
};

// Mirrors the cache's entries. Each device fingerprint has its own table, so that a replica reads
// only the entries that it can use.
class EntryMirror : public Mirror {
 public:
  EntryMirror(TuningCache& cache, TrafficCounts& traffic);

  // A table is a Redis hash. These give a device's table, and a record's field in that hash.
  static std::string TableOf(const std::string& device);
  static std::string HashFieldOf(uint64_t id);

  void Reset() override;
  absl::Status Pull(SharedStore& store) override;
  absl::Status Push(SharedStore& store) override;

  // Validates values that were read from the store, and merges them into the cache.
  void Receive(const std::string& table, const std::vector<SharedValue>& values);

  // Stops merging entries from the store. Any thread may call it.
  void Freeze() { frozen_ = true; }

 private:
  TuningCache& cache_;
  TrafficCounts& traffic_;
  std::vector<SharedTable> tables_;
  std::atomic<bool> frozen_ = false;
};

std::unique_ptr<Mirror> MirrorRules(TuningCache& cache, TrafficCounts& traffic);
std::unique_ptr<Mirror> MirrorHotShapes(TuningCache& cache, TrafficCounts& traffic);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_MIRROR_H_
