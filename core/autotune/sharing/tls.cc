#include "core/autotune/sharing/tls.h"

#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace opserve {
namespace {

// Takes the cause from OpenSSL's queue of errors, which is per thread.
std::string TakeError() {
  const int system_error = errno;
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  if (const char* const reason = code == 0 ? nullptr : ERR_reason_error_string(code)) return reason;
  return system_error == EAGAIN ? "no answer in time" : "the connection was closed";
}

SSL* SessionOf(redisContext* connection) { return static_cast<SSL*>(connection->privctx); }

// The socket blocks, so a call that would have to be repeated has run into its timeout.
ssize_t Fail(redisContext* connection) {
  connection->err = REDIS_ERR_OTHER;
  static_cast<void>(
      std::snprintf(connection->errstr, sizeof(connection->errstr), "%s", TakeError().c_str()));
  return -1;
}

ssize_t Read(redisContext* connection, char* buffer, size_t capacity) {
  size_t count = 0;
  errno = 0;
  if (SSL_read_ex(SessionOf(connection), buffer, capacity, &count) != 1) return Fail(connection);
  return static_cast<ssize_t>(count);
}

ssize_t Write(redisContext* connection) {
  size_t count = 0;
  errno = 0;
  if (SSL_write_ex(SessionOf(connection), connection->obuf, sdslen(connection->obuf), &count) !=
      1) {
    return Fail(connection);
  }
  return static_cast<ssize_t>(count);
}

constexpr redisContextFuncs kThroughTls = {
    .close = [](redisContext* connection) { close(std::exchange(connection->fd, -1)); },
    .free_privctx = [](void* session) { SSL_free(static_cast<SSL*>(session)); },
    .read = Read,
    .write = Write};

// OpenSSL's own default is a folder of the machine that built it, which may not exist here.
int TrustSystemAuthorities(SSL_CTX* context) {
  if (std::getenv("SSL_CERT_FILE") == nullptr && std::getenv("SSL_CERT_DIR") == nullptr) {
    for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt",
                               "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
      if (SSL_CTX_load_verify_file(context, bundle) == 1) break;
    }
    ERR_clear_error();
  }
  return SSL_CTX_set_default_verify_paths(context);
}

absl::Status Unreadable(std::string_view flag, const std::string& path) {
  return InvalidArgument(flag, " ", Quote(path), ": ", TakeError());
}

}  // namespace

Tls::Tls() : context_(SSL_CTX_new(TLS_client_method()), SSL_CTX_free) {}

absl::StatusOr<Tls> Tls::Load(const SharingOptions& options) {
  Tls tls;
  SSL_CTX* const context = tls.context_.get();
  if (context == nullptr) return Internal("OpenSSL: ", TakeError());
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  // Otherwise an encrypted key makes OpenSSL wait for someone at the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  const int trusted = options.ca_file.empty()
                          ? TrustSystemAuthorities(context)
                          : SSL_CTX_load_verify_file(context, options.ca_file.c_str());
  if (trusted != 1) return Unreadable("--shared-cache-ca-file", options.ca_file);
  if (options.certificate_file.empty()) {
    if (options.key_file.empty()) return tls;
    return InvalidArgument("--shared-cache-key-file needs --shared-cache-cert-file");
  }
  if (SSL_CTX_use_certificate_chain_file(context, options.certificate_file.c_str()) != 1) {
    return Unreadable("--shared-cache-cert-file", options.certificate_file);
  }
  const std::string& key = options.key_file.empty() ? options.certificate_file : options.key_file;
  if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Unreadable("--shared-cache-key-file", key);
  }
  return tls;
}

absl::Status Tls::Secure(redisContext& connection, const std::string& host) const {
  SSL* const session = SSL_new(context_.get());
  if (session == nullptr) return Internal("OpenSSL: ", TakeError());
  connection.privctx = session;
  connection.funcs = &kThroughTls;
  const bool numeric = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str()) == 1;
  ERR_clear_error();
  errno = 0;
  const bool named = numeric || (SSL_set1_host(session, host.c_str()) == 1 &&
                                 SSL_set_tlsext_host_name(session, host.c_str()) == 1);
  if (named && SSL_set_fd(session, connection.fd) == 1 && SSL_connect(session) == 1) {
    return absl::OkStatus();
  }
  std::string cause = TakeError();
  if (const auto result = SSL_get_verify_result(session); result != X509_V_OK) {
    absl::StrAppend(&cause, ": ", X509_verify_cert_error_string(result));
  }
  return absl::UnavailableError(absl::StrCat("TLS: ", cause));
}

}  // namespace opserve
