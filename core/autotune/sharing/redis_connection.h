#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_REDIS_CONNECTION_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_REDIS_CONNECTION_H_

#include <memory>
#include <string>
#include <vector>

#include "core/autotune/sharing/redis_address.h"
#include "core/autotune/sharing/sharing_options.h"
#include "core/base/status.h"

struct redisContext;  // NOLINT(readability-identifier-naming)

namespace opserve {

// A blocking connection to Valkey or Redis, for one thread. Each read and write has a timeout.
// Discard it after an error. Error messages never contain secrets.
class RedisConnection {
 public:
  // Validates the options without connecting.
  static absl::Status Check(const RedisAddress& address, const SharingOptions& options);

  // Rereads the password and certificate files each time, so that they can be rotated.
  static absl::StatusOr<RedisConnection> Open(const RedisAddress& address,
                                              const SharingOptions& options);

  // Returns the reply's items as strings. A scalar reply is one item, and a nil is an empty string.
  absl::StatusOr<std::vector<std::string>> Call(const std::vector<std::string>& command);

 private:
  explicit RedisConnection(redisContext* context);

  absl::Status Authenticate(const std::string& user, const std::string& password);

  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_REDIS_CONNECTION_H_
