#ifndef OPSERVE_SERVER_AUTH_ACCESS_CONTROL_H_
#define OPSERVE_SERVER_AUTH_ACCESS_CONTROL_H_

#include <memory>
#include <string_view>

#include "core/base/status.h"
#include "server/auth/access_options.h"
#include "server/auth/tls_files.h"
#include "server/auth/token_file.h"

namespace opserve {

class Call;

// What a method requires of its caller.
enum class Access : uint8_t {
  kPublic,  // A probe. It needs no token, and is answered however busy the server is.
  kUse,     // Runs a model or reads state. Any role may call it.
  kLoad,    // Like kUse, but logged like kAdmin. Its handler requires kAdmin for named models.
  kAdmin,   // Changes what other clients see. It needs the admin role, and is logged.
};

// Whether only this host can reach the address. A host name other than localhost counts as remote.
bool IsLocal(std::string_view listen);

// Authenticates callers and checks their roles. Thread-safe.
struct AccessControl {
  // Reads the files that `options` name, and warns if an address is left unprotected.
  static absl::StatusOr<AccessControl> Open(const AccessOptions& options, std::string_view listen,
                                            std::string_view http_listen = "off");

  // Returns OK, UNAUTHENTICATED or PERMISSION_DENIED. It reads only the call's headers.
  absl::Status Check(Access access, const Call& call) const;

  // Describes the caller's credentials for the log, without revealing a token.
  std::string DescribeCaller(const Call& call) const;

  // A digest of the credentials that Check has accepted. All callers without any have the same.
  std::string IdentityOf(const Call& call) const;

  std::unique_ptr<TlsFiles> tls;           // Null without TLS.
  std::unique_ptr<TokenFile> tokens;       // Null without --token-file.
  Role role_without_tokens = Role::kUser;  // Every caller's role if `tokens` is null.
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_AUTH_ACCESS_CONTROL_H_
