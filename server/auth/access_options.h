#ifndef OPSERVE_SERVER_AUTH_ACCESS_OPTIONS_H_
#define OPSERVE_SERVER_AUTH_ACCESS_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>

namespace opserve {

enum class Role : uint8_t { kUser, kAdmin };

struct AccessOptions {
  std::string certificate_file;  // With `key_file`, turns TLS on.
  std::string key_file;
  std::string client_ca_file;  // Makes TLS mutual.
  std::string token_file;
  std::optional<Role> anonymous_role;  // By default admin on a local address, else user.
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_AUTH_ACCESS_OPTIONS_H_
