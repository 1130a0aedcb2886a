#include "server/access_control.h"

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

void LogExposure(const AccessOptions& options, std::string_view listen) {
  if (IsLocal(listen)) return;
  const bool encrypted = !options.certificate_file.empty();
  const bool checked = !options.token_file.empty() || !options.client_ca_file.empty();
  if (!encrypted && !checked) {
    spdlog::warn(
        "--listen {} is beyond loopback, with neither TLS nor tokens: whoever reaches it may run "
        "graphs, replace models and clear the cache. See --tls-cert-file and --token-file",
        Quote(listen));
  } else if (!encrypted) {
    spdlog::info("tokens travel unencrypted without --tls-cert-file");
  } else if (!checked) {
    spdlog::info("every client is an admin without --token-file or --tls-client-ca-file");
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
  LogExposure(options, listen);
  return access;
}

}  // namespace opserve
