#include "server/auth/access_control.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <spdlog/spdlog.h>

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace opserve {
namespace {

// Whether only this host can reach the address. A name that may be either counts as not.
bool IsLocal(std::string_view listen) {
  if (listen.starts_with("unix:") || listen.starts_with("unix-abstract:")) return true;
  listen = absl::StripPrefix(listen, "dns:///");
  const std::string_view name = listen.substr(0, listen.rfind(':'));
  const std::string host(absl::StripSuffix(absl::StripPrefix(name, "["), "]"));
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return absl::EqualsIgnoreCase(host, "localhost");
}

Role RoleWithoutTokens(const AccessOptions& options, std::string_view listen) {
  // Mutual TLS lets no stranger in.
  if (!options.client_ca_file.empty()) return Role::kAdmin;
  // The address decides, and not the peer, since a proxy on this host brings strangers to it too.
  return options.anonymous_role.value_or(IsLocal(listen) ? Role::kAdmin : Role::kUser);
}

void LogExposure(const AccessOptions& options, std::string_view listen, Role role) {
  if (IsLocal(listen)) return;
  if (options.token_file.empty() && options.client_ca_file.empty()) {
    spdlog::warn(
        "--listen {} is beyond loopback, and no credentials are asked for: whoever reaches it may "
        "run graphs{}. See --token-file and --anonymous-role",
        Quote(listen),
        role == Role::kAdmin ? ", replace models and clear the cache" : " as a user");
  } else if (options.certificate_file.empty()) {
    spdlog::info("tokens travel unencrypted without --tls-cert-file");
  }
}

}  // namespace

absl::StatusOr<AccessControl> AccessControl::Open(const AccessOptions& options,
                                                  std::string_view listen) {
  AccessControl access;
  if (!options.certificate_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(access.tls, TlsFiles::Open(options));
  }
  if (!options.token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(access.tokens, TokenFile::Open(options.token_file));
  }
  access.role_without_tokens = RoleWithoutTokens(options, listen);
  LogExposure(options, listen, access.role_without_tokens);
  return access;
}

}  // namespace opserve
