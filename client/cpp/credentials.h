#ifndef OPSERVE_CLIENT_CPP_CREDENTIALS_H_
#define OPSERVE_CLIENT_CPP_CREDENTIALS_H_

#include <grpcpp/security/credentials.h>

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "client/cpp/client_options.h"

namespace opserve::client {

// A client's bearer token and TLS settings, from its options and the environment. Thread-safe.
class Credentials {
 public:
  explicit Credentials(const ClientOptions& options) { status_ = Configure(options); }

  // An error if the options are invalid. Its message never contains a token.
  const absl::Status& status() const { return status_; }

  const std::shared_ptr<grpc::ChannelCredentials>& for_channel() const { return for_channel_; }
  const std::string& server_name() const { return server_name_; }

  // The value of the authorization header, or empty if there is no token.
  std::string authorization() const;
  // Reads the token again. Does nothing if there is no token file.
  absl::Status ReadTokenFile();

 private:
  absl::Status Configure(ClientOptions options);
  absl::Status SetToken(std::string_view token, std::string_view origin);

  absl::Status status_;
  std::shared_ptr<grpc::ChannelCredentials> for_channel_ = grpc::InsecureChannelCredentials();
  std::string server_name_;
  std::string token_file_;
  mutable std::mutex mutex_;
  std::string authorization_;
};

// Returns an environment variable, or "" if it is not set.
std::string GetEnv(const std::string& name);

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_CREDENTIALS_H_
