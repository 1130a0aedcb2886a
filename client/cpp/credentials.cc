#include "client/cpp/credentials.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace opserve::client {
namespace {

// `what` describes the file in an error. The path is left out, because users sometimes pass a
// secret where the name of its file belongs.
absl::StatusOr<std::string> Read(const std::string& path, std::string_view what) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> block{};
  while (file.read(block.data(), block.size()).gcount() > 0)
    text.append(block.data(), file.gcount());
  if (file.eof()) return text;
  return absl::InvalidArgumentError(
      absl::StrCat("cannot read ", what, ": ", std::generic_category().message(errno)));
}

absl::StatusOr<std::string> ReadPem(const std::string& path, const std::string& what,
                                    std::string_view kind) {
  if (path.empty()) return "";
  ABSL_ASSIGN_OR_RETURN(std::string text, Read(path, what));
  if (absl::StrContains(text, absl::StrCat(kind, "-----"))) return text;
  return absl::InvalidArgumentError(
      absl::StrCat(what, " holds no PEM ", absl::AsciiStrToLower(kind)));
}

absl::StatusOr<bool> WantsTls(const ClientOptions& options) {
  if (options.tls) return *options.tls;
  const std::string text = absl::AsciiStrToLower(GetEnv("OPSERVE_CLIENT_TLS"));
  if (text.empty()) return !(options.ca_file + options.cert_file + options.key_file).empty();
  if (text == "1" || text == "true" || text == "yes" || text == "on") return true;
  if (text == "0" || text == "false" || text == "no" || text == "off") return false;
  return absl::InvalidArgumentError("OPSERVE_CLIENT_TLS is '" + text +
                                    "': it must be true or false");
}

}  // namespace

std::string GetEnv(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

absl::Status Credentials::Configure(ClientOptions options) {
  const auto complete = [](std::string& value, const std::string& name) {
    if (value.empty()) value = GetEnv("OPSERVE_CLIENT_" + name);
  };
  if (options.token.empty() && options.token_file.empty()) {
    complete(options.token, "TOKEN");
    complete(options.token_file, "TOKEN_FILE");
  }
  complete(options.ca_file, "CA_FILE");
  complete(options.cert_file, "CERT_FILE");
  complete(options.key_file, "KEY_FILE");
  complete(options.server_name, "SERVER_NAME");
  server_name_ = options.server_name;
  token_file_ = options.token_file;

  ABSL_ASSIGN_OR_RETURN(const bool tls, WantsTls(options));
  if (tls) {
    if (options.cert_file.empty() != options.key_file.empty()) {
      return absl::InvalidArgumentError("the cert file and the key file go together");
    }
    grpc::SslCredentialsOptions pem;
    ABSL_ASSIGN_OR_RETURN(
        pem.pem_root_certs,
        ReadPem(options.ca_file, "the CA file '" + options.ca_file + "'", "CERTIFICATE"));
    ABSL_ASSIGN_OR_RETURN(
        pem.pem_cert_chain,
        ReadPem(options.cert_file, "the cert file '" + options.cert_file + "'", "CERTIFICATE"));
    ABSL_ASSIGN_OR_RETURN(pem.pem_private_key,
                          ReadPem(options.key_file, "the key file", "PRIVATE KEY"));
    for_channel_ = grpc::SslCredentials(pem);
  }
  if (options.token.empty()) return ReadTokenFile();
  if (!token_file_.empty())
    return absl::InvalidArgumentError("give a token or a token file, not both");
  return SetToken(options.token, "the token");
}

std::string Credentials::authorization() const {
  const std::scoped_lock lock(mutex_);
  return authorization_;
}

absl::Status Credentials::ReadTokenFile() {
  if (token_file_.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string text, Read(token_file_, "the token file"));
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return SetToken(absl::StripPrefix(text, kByteOrderMark), "the token file '" + token_file_ + "'");
}

absl::Status Credentials::SetToken(std::string_view token, std::string_view origin) {
  token = absl::StripAsciiWhitespace(token);
  // Checked here because gRPC's own error for an invalid header would print the token.
  if (token.empty() || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        absl::StrCat(origin, " must hold one token: printable ASCII without spaces"));
  }
  const std::scoped_lock lock(mutex_);
  authorization_ = absl::StrCat("Bearer ", token);
  return absl::OkStatus();
}

}  // namespace opserve::client
