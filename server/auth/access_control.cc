#include "server/auth/access_control.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <spdlog/spdlog.h>

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "server/call/call.h"

namespace opserve {
namespace {

Role RoleWithoutTokens(const AccessOptions& options, std::string_view listen) {
  // With mutual TLS, every caller has already shown a trusted certificate.
  if (!options.client_ca_file.empty()) return Role::kAdmin;
  // The listening address decides, not the peer's: a local proxy can forward remote callers.
  return options.anonymous_role.value_or(IsLocal(listen) ? Role::kAdmin : Role::kUser);
}

void LogExposure(const AccessOptions& options, std::string_view flag, std::string_view listen,
                 Role role) {
  if (IsLocal(listen)) return;
  if (options.token_file.empty() && options.client_ca_file.empty()) {
    spdlog::warn(
        "{} {} is beyond loopback, and no credentials are asked for: whoever reaches it may "
        "run graphs{}. See --token-file and --anonymous-role",
        flag, Quote(listen),
        role == Role::kAdmin ? ", replace models and clear the cache" : " as a user");
  } else if (options.certificate_file.empty()) {
    spdlog::info("tokens travel unencrypted without --tls-cert-file");
  }
}

absl::StatusOr<Bearer> Authenticate(const TokenFile& tokens, const Call& call) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view value = call.Header("authorization");
  if (!absl::StartsWithIgnoreCase(value, kScheme)) {
    return absl::UnauthenticatedError(
        "this server wants a token (--token-file), as the metadata or header 'authorization: "
        "Bearer TOKEN'");
  }
  const std::optional<Bearer> bearer =
      tokens.Find(absl::StripAsciiWhitespace(value.substr(kScheme.size())));
  if (!bearer) return absl::UnauthenticatedError("the token is not in this server's --token-file");
  return *bearer;
}

}  // namespace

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

absl::StatusOr<AccessControl> AccessControl::Open(const AccessOptions& options,
                                                  std::string_view listen,
                                                  std::string_view http_listen) {
  // A caller has one role on both transports, so the more exposed address decides.
  const bool http_decides = http_listen != "off" && IsLocal(listen);
  if (http_decides) listen = http_listen;
  AccessControl access;
  if (!options.certificate_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(access.tls, TlsFiles::Open(options));
  }
  if (!options.token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(access.tokens, TokenFile::Open(options.token_file));
  }
  access.role_without_tokens = RoleWithoutTokens(options, listen);
  LogExposure(options, http_decides ? "--http-listen" : "--listen", listen,
              access.role_without_tokens);
  return access;
}

absl::Status AccessControl::Check(Access access, const Call& call) const {
  if (access == Access::kPublic) return absl::OkStatus();
  Role role = role_without_tokens;
  if (tokens != nullptr) {
    ABSL_ASSIGN_OR_RETURN(const Bearer bearer, Authenticate(*tokens, call));
    role = bearer.role;
  }
  if (access != Access::kAdmin || role == Role::kAdmin) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "this changes what other clients get, so it takes the role admin; ",
      tokens != nullptr
          ? "the token's role is user"
          : "a caller without credentials is a user here (--anonymous-role, --token-file)"));
}

std::string AccessControl::IdentityOf(const Call& call) const {
  Sha256 digest;
  digest.Add(tokens == nullptr ? "" : call.Header("authorization"));
  for (const std::string& subject : call.CertificateSubjects()) digest.Add(subject);
  return digest.FinishAsHex();
}

std::string AccessControl::DescribeCaller(const Call& call) const {
  std::vector<std::string> proofs;
  if (tokens != nullptr) {
    if (const absl::StatusOr<Bearer> bearer = Authenticate(*tokens, call); bearer.ok()) {
      proofs.push_back(absl::StrCat(Name(bearer->role), " token of line ", bearer->line));
    }
  }
  for (const std::string& subject : call.CertificateSubjects()) {
    proofs.push_back("certificate " + Quote(subject));
  }
  return absl::StrJoin(proofs, ", ");
}

}  // namespace opserve
