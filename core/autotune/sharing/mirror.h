#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_MIRROR_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_MIRROR_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/autotune/sharing/shared_store.h"
#include "core/autotune/cache/tuning_cache.h"

namespace opserve {

struct Traffic {
  std::atomic<uint64_t> received = 0;
  std::atomic<uint64_t> sent = 0;
  std::atomic<uint64_t> rejected = 0;
};

// Keeps one part of the cache and its tables in the store alike. A write replaces a value
// outright; a replica that reads a value and knows better writes it again. For one thread.
class Mirror {
 public:
  virtual ~Mirror() = default;

  // Forgets what the store is known to hold, so that all is compared again.
  virtual void Reset() = 0;
  virtual absl::Status Pull(SharedStore& store) = 0;
  virtual absl::Status Push(SharedStore& store) = 0;
};

// Has one table for each of the server's devices, so that a replica reads only what it can use.
class EntryMirror : public Mirror {
 public:
  EntryMirror(TuningCache& cache, Traffic& traffic);

  static std::string TableOf(const std::string& device);
  static std::string FieldOf(uint64_t id);

  void Reset() override;
  absl::Status Pull(SharedStore& store) override;
  absl::Status Push(SharedStore& store) override;

  void Receive(const std::string& table, const std::vector<SharedValue>& values);

  // Takes in nothing more. Any thread may call it.
  void Freeze() { frozen_ = true; }

 private:
  TuningCache& cache_;
  Traffic& traffic_;
  std::vector<SharedTable> tables_;
  std::atomic<bool> frozen_ = false;
};

std::unique_ptr<Mirror> MirrorRules(TuningCache& cache, Traffic& traffic);
std::unique_ptr<Mirror> MirrorHotShapes(TuningCache& cache, Traffic& traffic);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_MIRROR_H_
