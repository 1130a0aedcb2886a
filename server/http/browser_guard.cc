#include "server/http/browser_guard.h"

#include <arpa/inet.h>

#include "absl/strings/match.h"

namespace opserve::http {

absl::Status CheckNotFromPage(const Request& request) {
  const std::string_view site = request.Header("Sec-Fetch-Site");
  if (request.Header("Origin").empty() && (site.empty() || site == "none")) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "requests from web pages are refused; a proxy that checks them must remove Origin and "
      "Sec-Fetch-Site");
}

absl::Status CheckHostIsLocal(const Request& request) {
  const std::string_view host = request.Header("Host");
  const std::string name(host.substr(0, host.rfind(':')));
  if (in_addr address{}; host.empty() || host.starts_with('[') ||
                         inet_pton(AF_INET, name.c_str(), &address) == 1 ||
                         absl::EqualsIgnoreCase(name, "localhost")) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      absl::StrCat("Host is ", Quote(host),
                   ", but a server on loopback answers only to localhost or an IP address"));
}

}  // namespace opserve::http
