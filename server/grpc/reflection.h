#ifndef OPSERVE_SERVER_GRPC_REFLECTION_H_
#define OPSERVE_SERVER_GRPC_REFLECTION_H_

#include <span>
#include <string>

#include "absl/status/status.h"

namespace opserve {

class PublicCall;

// Answers one request of grpc.reflection, from the protos that are compiled into the server.
absl::Status Reflect(std::span<const std::string> services, const std::string& request,
                     PublicCall& call);

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_REFLECTION_H_
