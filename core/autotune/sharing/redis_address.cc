#include "core/autotune/sharing/redis_address.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace opserve {
namespace {

using Halves = std::pair<std::string_view, std::string_view>;

absl::Status Malformed(std::string_view fault) {
  return InvalidArgument(fault, "; the form is redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], or ",
                         "rediss:// for TLS");
}

absl::StatusOr<std::string> PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    std::string byte(1, text[i]);
    if (text[i] == '%') {
      if (i + 2 >= text.size() || !absl::HexStringToBytes(text.substr(i + 1, 2), &byte)) {
        return Malformed("a % in the user or the password must be written %25");
      }
      i += 2;
    }
    decoded += byte;
  }
  return decoded;
}

absl::Status ParseHostAndPort(std::string_view text, RedisAddress& address) {
  const bool bracketed = absl::ConsumePrefix(&text, "[");
  const size_t end = text.find(bracketed ? ']' : ':');
  address.host = text.substr(0, end);
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(".-_:", c);
  };
  if (address.host.empty() || !std::ranges::all_of(address.host, allowed) ||
      (bracketed && end == std::string_view::npos)) {
    return Malformed("the host is missing or malformed");
  }
  std::string_view port = text.substr(address.host.size() + (bracketed ? 1 : 0));
  if (!port.empty() &&
      (!absl::ConsumePrefix(&port, ":") || !absl::SimpleAtoi(port, &address.port) ||
       address.port < 1 || address.port > 65535)) {
    return Malformed("the port must be a number from 1 to 65535");
  }
  return absl::OkStatus();
}

}  // namespace

std::string RedisAddress::ToString() const {
  const std::string name = absl::StrContains(host, ':') ? absl::StrCat("[", host, "]") : host;
  return absl::StrCat(tls ? "rediss://" : "redis://", name, ":", port, "/", database);
}

absl::StatusOr<RedisAddress> ParseRedisUrl(std::string_view url) {
  RedisAddress address;
  const Halves parts = absl::StrSplit(absl::StripAsciiWhitespace(url), absl::MaxSplits("://", 1));
  const std::string scheme = absl::AsciiStrToLower(parts.first);
  address.tls = scheme == "rediss" || scheme == "valkeys";
  if (!address.tls && scheme != "redis" && scheme != "valkey") {
    return Malformed("the scheme is missing or unknown");
  }
  std::string_view rest = parts.second;
  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    const Halves credentials = absl::StrSplit(rest.substr(0, at), absl::MaxSplits(':', 1));
    ABSL_ASSIGN_OR_RETURN(address.user, PercentDecode(credentials.first));
    ABSL_ASSIGN_OR_RETURN(address.password, PercentDecode(credentials.second));
    rest.remove_prefix(at + 1);
  }
  const Halves place = absl::StrSplit(rest, absl::MaxSplits('/', 1));
  ABSL_RETURN_IF_ERROR(ParseHostAndPort(place.first, address));
  if (!place.second.empty() &&
      (!absl::SimpleAtoi(place.second, &address.database) || address.database < 0)) {
    return Malformed("the database must be a number");
  }
  return address;
}

}  // namespace opserve
