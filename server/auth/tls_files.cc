// gRPC can watch these files itself, but says little of what is wrong with them, and takes up a
// certificate whose key has not been written yet.

#include "server/auth/tls_files.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>
#include <spdlog/spdlog.h>

#include <ctime>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace opserve {
namespace {

using grpc::experimental::IdentityKeyOrSignerCertPair;
using grpc::experimental::InMemoryCertificateProvider;
using grpc::experimental::TlsServerCredentialsOptions;

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Files = std::vector<WatchedFiles::File>;

// Positions in Files.
constexpr size_t kChain = 0;
constexpr size_t kKey = 1;
constexpr size_t kAuthorities = 2;

auto Reader(const std::string& text) {
  return std::unique_ptr<BIO, decltype(&BIO_free)>(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
}

// Otherwise OpenSSL asks for one at the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

// Checks every certificate of the file, and returns the first.
absl::StatusOr<Certificate> ParseCertificates(const WatchedFiles::File& file,
                                              const std::string& text) {
  ERR_clear_error();
  const auto reader = Reader(text);
  std::vector<Certificate> all;
  while (X509* const next = PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr)) {
    all.emplace_back(next, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return InvalidArgument(file.Describe(), ": certificate ", all.size() + 1, " is damaged");
  }
  if (all.empty()) return InvalidArgument(file.Describe(), ": it holds no PEM certificate");
  return std::move(all.front());
}

// Returns when the server's certificate expires.
absl::StatusOr<absl::Time> Check(const Files& files, const WatchedFiles::Texts& texts) {
  const absl::Cleanup forget_errors = ERR_clear_error;
  ABSL_ASSIGN_OR_RETURN(const Certificate own, ParseCertificates(files[kChain], texts[kChain]));
  const Key key(PEM_read_bio_PrivateKey(Reader(texts[kKey]).get(), nullptr, NoPassword, nullptr),
                EVP_PKEY_free);
  if (key == nullptr) {
    return InvalidArgument(files[kKey].Describe(), ": it holds no unencrypted PEM private key");
  }
  if (X509_check_private_key(own.get(), key.get()) != 1) {
    return InvalidArgument(files[kKey].Describe(), " is not the key of the first certificate in ",
                           files[kChain].Describe());
  }
  if (files.size() > kAuthorities) {
    ABSL_RETURN_IF_ERROR(ParseCertificates(files[kAuthorities], texts[kAuthorities]).status());
  }
  std::tm expiry{};
  ASN1_TIME_to_tm(X509_get0_notAfter(own.get()), &expiry);
  return absl::FromTM(expiry, absl::UTCTimeZone());
}

// Returns when the certificate expires.
absl::StatusOr<absl::Time> Install(const Files& files, const WatchedFiles::Texts& texts,
                                   InMemoryCertificateProvider& provider) {
  ABSL_ASSIGN_OR_RETURN(const absl::Time expiry, Check(files, texts));
  ABSL_RETURN_IF_ERROR(provider.UpdateIdentityKeyCertPair(
      std::vector<IdentityKeyOrSignerCertPair>{{texts[kKey], texts[kChain]}}));
  if (files.size() > kAuthorities) {
    ABSL_RETURN_IF_ERROR(provider.UpdateRoot(texts[kAuthorities]));
  }
  const std::string day = absl::FormatTime("%Y-%m-%d %H:%M UTC", expiry, absl::UTCTimeZone());
  if (expiry < absl::Now()) {
    spdlog::warn("the certificate of {} expired on {}", files[kChain].Describe(), day);
  } else {
    spdlog::info("the certificate in force is valid until {}", day);
  }
  return expiry;
}

}  // namespace

absl::StatusOr<std::unique_ptr<TlsFiles>> TlsFiles::Open(const AccessOptions& options) {
  const bool mutual = !options.client_ca_file.empty();
  Files files = {{"--tls-cert-file", options.certificate_file},
                 {"--tls-key-file", options.key_file}};
  if (mutual) files.push_back({"--tls-client-ca-file", options.client_ca_file});

  std::unique_ptr<TlsFiles> tls(new TlsFiles);
  const auto provider = std::make_shared<InMemoryCertificateProvider>();
  const auto apply = [self = tls.get(), files, provider](const WatchedFiles::Texts& texts) {
    const absl::StatusOr<absl::Time> expiry = Install(files, texts, *provider);
    if (expiry.ok()) self->expiry_ = absl::ToUnixSeconds(*expiry);
    return expiry.status();
  };
  ABSL_ASSIGN_OR_RETURN(tls->files_, WatchedFiles::Start(files, apply));

  absl::StatusOr<TlsServerCredentialsOptions> settings =
      TlsServerCredentialsOptions::Create(provider);
  ABSL_RETURN_IF_ERROR(settings.status());
  if (mutual) {
    settings->set_root_certificate_provider(provider);
    settings->set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  tls->credentials_ = grpc::experimental::TlsServerCredentials(*settings);
  if (tls->credentials_ == nullptr) return Internal("gRPC refused the settings for TLS");
  return tls;
}

}  // namespace opserve
