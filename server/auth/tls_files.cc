#include "server/auth/tls_files.h"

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

}  // namespace

absl::Status TlsFiles::Apply(const Files& files, const WatchedFiles::Texts& texts) {
  ABSL_ASSIGN_OR_RETURN(const absl::Time expiry, Check(files, texts));
  const std::scoped_lock lock(mutex_);
  pem_ = {texts[kChain], texts[kKey], mutual_ ? texts[kAuthorities] : ""};
  for (const Subscriber& subscriber : subscribers_) ABSL_RETURN_IF_ERROR(subscriber(pem_));
  expiry_ = absl::ToUnixSeconds(expiry);
  const std::string day = absl::FormatTime("%Y-%m-%d %H:%M UTC", expiry, absl::UTCTimeZone());
  if (expiry < absl::Now()) {
    spdlog::warn("the certificate of {} expired on {}", files[kChain].Describe(), day);
  } else {
    spdlog::info("the certificate in force is valid until {}", day);
  }
  return absl::OkStatus();
}

absl::Status TlsFiles::Subscribe(Subscriber subscriber) {
  const std::scoped_lock lock(mutex_);
  return subscribers_.emplace_back(std::move(subscriber))(pem_);
}

absl::StatusOr<std::unique_ptr<TlsFiles>> TlsFiles::Open(const AccessOptions& options) {
  const bool mutual = !options.client_ca_file.empty();
  Files files = {{"--tls-cert-file", options.certificate_file},
                 {"--tls-key-file", options.key_file}};
  if (mutual) files.push_back({"--tls-client-ca-file", options.client_ca_file});

  std::unique_ptr<TlsFiles> tls(new TlsFiles(mutual));
  ABSL_ASSIGN_OR_RETURN(
      tls->files_, WatchedFiles::Start(files, std::bind_front(&TlsFiles::Apply, tls.get(), files)));
  return tls;
}

}  // namespace opserve
