#ifndef OPSERVE_CLIENT_CPP_CLIENT_OPTIONS_H_
#define OPSERVE_CLIENT_CPP_CLIENT_OPTIONS_H_

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace opserve::client {

// The fields up to `server_name`, if left empty, are read from variables such as
// OPSERVE_CLIENT_CA_FILE.
struct ClientOptions {
  std::string token;
  std::string token_file;   // Read again when a server refuses the token.
  std::optional<bool> tls;  // By default, whether any of the next three is given.
  std::string ca_file;      // By default, gRPC's authorities.
  std::string cert_file;    // With `key_file`, for mutual TLS.
  std::string key_file;
  std::string server_name;  // Expected in the server's certificate, in place of the address's host.
  // How long a call waits while no server answers: by default 10 s with replicas, and 0 with one.
  std::optional<std::chrono::duration<double>> retry_time;
  // Gives the addresses that a name stands for, in place of DNS. Called from another thread.
  std::function<std::vector<std::string>(const std::string& host, const std::string& port)> resolve;
};

// Headers that identify calls in the server's logs.
struct Trace {
  std::string traceparent;  // The W3C header.
  std::string request_id;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_CLIENT_OPTIONS_H_
