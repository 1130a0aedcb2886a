#ifndef OPSERVE_SERVER_AUTH_ACCESS_CONTROL_H_
#define OPSERVE_SERVER_AUTH_ACCESS_CONTROL_H_

#include <memory>
#include <string_view>

#include "core/base/status.h"
#include "server/auth/access_options.h"
#include "server/auth/tls_files.h"
#include "server/auth/token_file.h"

namespace opserve {

// What decides who may call. Each pointer is null where its flags are not given.
struct AccessControl {
  // Logs what the options leave open on the address `listen`.
  static absl::StatusOr<AccessControl> Open(const AccessOptions& options, std::string_view listen);

  std::unique_ptr<TlsFiles> tls;
  std::unique_ptr<TokenFile> tokens;
  Role role_without_tokens = Role::kUser;  // That of every caller, while `tokens` is null.
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_AUTH_ACCESS_CONTROL_H_
