#ifndef OPSERVE_SERVER_AUTH_TLS_FILES_H_
#define OPSERVE_SERVER_AUTH_TLS_FILES_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/base/status.h"
#include "server/auth/access_options.h"
#include "server/auth/watched_files.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace opserve {

// The server's certificate and key, and the authorities of its clients. A connection gets those
// that were last valid when it is made. Thread-safe.
class TlsFiles {
 public:
  static absl::StatusOr<std::unique_ptr<TlsFiles>> Open(const AccessOptions& options);

  const std::shared_ptr<grpc::ServerCredentials>& credentials() const { return credentials_; }
  bool in_force() const { return files_->in_force(); }
  // Of the certificate in force, in Unix seconds.
  int64_t expiry() const { return expiry_; }

 private:
  TlsFiles() = default;

  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::atomic<int64_t> expiry_ = 0;
  std::unique_ptr<WatchedFiles> files_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_AUTH_TLS_FILES_H_
