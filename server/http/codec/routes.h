#ifndef OPSERVE_SERVER_HTTP_CODEC_ROUTES_H_
#define OPSERVE_SERVER_HTTP_CODEC_ROUTES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/status.h"

namespace opserve::http {

// A REST call, as one of the gRPC services' methods.
struct Route {
  // What the body of the answer is.
  enum class Answer : uint8_t {
    kMessage,
    kFirstField,  // A message, or a list of those in a list or a map.
    kFlag,        // Like kMessage, but the status is 400 if the only field is false.
    kNothing,
    kInference,
  };

  std::string_view verb;
  std::string_view method;
  Answer answer;
  // The fields of the request that the path gives.
  std::vector<std::pair<std::string_view, std::string>> fields;
};

// Returns NOT_FOUND for an unknown path. If only the verb is wrong, the route has another.
absl::StatusOr<Route> FindRoute(std::string_view verb, std::string_view target);

}  // namespace opserve::http

#endif  // OPSERVE_SERVER_HTTP_CODEC_ROUTES_H_
