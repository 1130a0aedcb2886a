#ifndef OPSERVE_SERVER_HTTP_CODEC_JSON_REQUEST_H_
#define OPSERVE_SERVER_HTTP_CODEC_JSON_REQUEST_H_

#include <map>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/tensor/memory.h"
#include "server/http/codec/routes.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace opserve::http {

// Says how many bytes at the start of a body are JSON. The tensors' bytes follow them.
inline constexpr std::string_view kHeaderLength = "Inference-Header-Content-Length";

// Which outputs a request wants as bytes after the JSON.
struct BinaryOutputs {
  bool Has(const std::string& name) const {
    const auto found = by_name.find(name);
    return found == by_name.end() ? by_default : found->second;
  }

  bool by_default = false;
  std::map<std::string, bool> by_name;
};

struct ParsedRequest {
  BinaryOutputs binary_outputs;
  Reservation reservation;  // For the message.
};

// Fills the request message of the route's method. `header_length` is the value of that header.
absl::StatusOr<ParsedRequest> ParseRequest(const Route& route, std::string_view body,
                                           std::string_view header_length, HostAllocator& allocator,
                                           google::protobuf::Message& message);

}  // namespace opserve::http

#endif  // OPSERVE_SERVER_HTTP_CODEC_JSON_REQUEST_H_
