#ifndef OPSERVE_CLIENT_CPP_ACCESS_H_
#define OPSERVE_CLIENT_CPP_ACCESS_H_

#include <grpcpp/security/credentials.h>

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "client/cpp/client_options.h"

namespace opserve::client {

// What a client shows a server, and whom it trusts. Thread-safe.
class Access {
 public:
  explicit Access(const ClientOptions& options) { status_ = Configure(options); }

  // What is wrong with the options. It never holds a token.
  const absl::Status& status() const { return status_; }

  const std::shared_ptr<grpc::ChannelCredentials>& credentials() const { return credentials_; }
  const std::string& server_name() const { return server_name_; }

  // The header's value, or empty.
  std::string authorization() const;
  absl::Status ReadTokenFile();

 private:
  absl::Status Configure(ClientOptions options);
  absl::Status SetToken(std::string_view token, std::string_view origin);

  absl::Status status_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_ = grpc::InsecureChannelCredentials();
  std::string server_name_;
  std::string token_file_;
  mutable std::mutex mutex_;
  std::string authorization_;
};

// Empty if it is not set.
std::string Variable(const std::string& name);

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_ACCESS_H_
