#ifndef OPSERVE_SERVER_AUTH_TLS_FILES_H_
#define OPSERVE_SERVER_AUTH_TLS_FILES_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "core/base/status.h"
#include "server/auth/access_options.h"
#include "server/auth/watched_files.h"

namespace opserve {

// The server's certificate and key, and the certificate authorities of its clients. It watches the
// files, validates each change, and passes the valid ones to the transports. Thread-safe.
class TlsFiles {
 public:
  // The files' contents, in PEM format.
  struct Pem {
    std::string certificate_chain;
    std::string key;
    std::string client_authorities;  // Empty unless TLS is mutual.
  };
  using Subscriber = std::function<absl::Status(const Pem&)>;
  static absl::StatusOr<std::unique_ptr<TlsFiles>> Open(const AccessOptions& options);

  // Calls `subscriber` now, and from the watching thread after each valid change.
  absl::Status Subscribe(Subscriber subscriber);

  bool mutual() const { return mutual_; }
  // False while the files are invalid and earlier contents are still used.
  bool in_force() const { return files_->in_force(); }
  // When the current certificate expires, in Unix seconds.
  int64_t expiry() const { return expiry_; }

 private:
  explicit TlsFiles(bool mutual) : mutual_(mutual) {}

  absl::Status Apply(const std::vector<WatchedFiles::File>& files,
                     const WatchedFiles::Texts& texts);

  const bool mutual_;
  std::mutex mutex_;
  Pem pem_;
  std::vector<Subscriber> subscribers_;
  std::atomic<int64_t> expiry_ = 0;
  std::unique_ptr<WatchedFiles> files_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_AUTH_TLS_FILES_H_
