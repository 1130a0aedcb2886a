#ifndef OPSERVE_SERVER_HTTP_HTTP_SERVER_H_
#define OPSERVE_SERVER_HTTP_HTTP_SERVER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/http/codec/compression.h"

namespace opserve {
class TlsFiles;
}  // namespace opserve

namespace opserve::http {

// A request whose head has been read. Only the handler's thread may use it.
class Request {
 public:
  virtual ~Request() = default;

  virtual std::string_view verb() const = 0;
  virtual std::string_view target() const = 0;
  // Empty if the header is absent. The case of `key` does not matter.
  virtual std::string_view Header(std::string_view key) const = 0;
  virtual const std::string& peer() const = 0;
  virtual std::vector<std::string> CertificateSubjects() const = 0;

  // Nothing if the body comes in chunks.
  virtual std::optional<uint64_t> body_bytes() const = 0;
  // Asks `make_room` before it holds more bytes than it has asked for so far.
  virtual absl::StatusOr<std::string> ReadBody(
      absl::FunctionRef<absl::Status(size_t)> make_room) = 0;
  // Ends ReadBody. Any thread may call this one, while the request lives.
  virtual void StopReading() = 0;

  // Whether the client has gone, or the time for draining is over.
  virtual bool IsAbandoned() const = 0;
};

struct Response {
  int status = 200;
  std::string_view content_type = "application/json";
  Body body;
  std::vector<std::pair<std::string_view, std::string>> headers;
};

Response ErrorResponse(int status, std::string_view message);

struct ServerOptions {
  std::string listen;
  std::string_view flag;  // The one that gave `listen`, for messages.
  TlsFiles* tls = nullptr;
  int max_connections = 0;
  double stall_seconds = 0;
  double drain_seconds = 0;
  double max_connection_age_seconds = 0;  // 0 for no limit.
};

// Serves HTTP/1.1, with a thread for each connection. Destroying it closes the idle connections at
// once, and gives the others the time for draining.
class Server {
 public:
  // It is called on many threads at once, and may block.
  using Handler = std::function<Response(Request&)>;

  static absl::StatusOr<std::unique_ptr<Server>> Start(ServerOptions options, Handler handler);

  virtual ~Server() = default;

  virtual const std::string& address() const = 0;
};

}  // namespace opserve::http

#endif  // OPSERVE_SERVER_HTTP_HTTP_SERVER_H_
