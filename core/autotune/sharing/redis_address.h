#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_REDIS_ADDRESS_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_REDIS_ADDRESS_H_

#include <string>
#include <string_view>

#include "core/base/status.h"

namespace opserve {

// The parts of a redis:// or rediss:// URL.
struct RedisAddress {
  bool tls = false;
  std::string user;
  std::string password;
  std::string host;
  int port = 6379;
  int database = 0;

  // Leaves out the user and the password, so the result is safe to log.
  std::string ToString() const;
};

// Errors never quote the text, any part of which may be a misplaced password.
absl::StatusOr<RedisAddress> ParseRedisUrl(std::string_view url);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_REDIS_ADDRESS_H_
