#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_PEERS_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_PEERS_H_

#include <optional>

#include "core/autotune/cache/tuning_cache.h"

namespace opserve {

// The cache's interface to the other replicas, which sharing/ implements. Thread-safe.
class Peers {
 public:
  virtual ~Peers() = default;

  // See TuningCache::TryLease.
  virtual std::optional<Lease> TryLease(const std::string& device, EntryId id) = 0;

  virtual SharingStats Stats() const = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_PEERS_H_
