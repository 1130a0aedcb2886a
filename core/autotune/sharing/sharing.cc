#include "core/autotune/sharing/sharing.h"

#include <memory>
#include <utility>

#include "core/autotune/sharing/replica.h"

namespace opserve {

absl::Status ShareCache(const SharingOptions& options, TuningCache& cache) {
  if (options.url.empty()) return absl::OkStatus();
  const absl::StatusOr<RedisAddress> address = ParseRedisUrl(options.url);
  ABSL_RETURN_IF_ERROR(
      WithContext(address.ok() ? RedisConnection::Check(*address, options) : address.status(),
                  "--shared-cache"));
  auto replica = std::make_unique<Replica>(*address, options, cache);
  replica->AwaitFirstRead();
  cache.SetPeers(std::move(replica));
  return absl::OkStatus();
}

}  // namespace opserve
