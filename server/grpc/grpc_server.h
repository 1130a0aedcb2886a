#ifndef OPSERVE_SERVER_GRPC_GRPC_SERVER_H_
#define OPSERVE_SERVER_GRPC_GRPC_SERVER_H_

#include <memory>
#include <string>

#include "server/api/server_parts.h"
#include "server/api/service.h"
#include "server/grpc/grpc_options.h"

namespace opserve {

// Serves the given services, health and reflection on --listen, and health again on
// --health-listen. Only the main thread calls it.
class GrpcServer {
 public:
  // The arguments must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const GrpcOptions& options,
                                                           std::span<const Service> services,
                                                           const ServerParts& parts);

  // Reports NOT_SERVING, gives running calls --drain-seconds, cancels the rest and waits for them.
  virtual ~GrpcServer() = default;

  // Reports NOT_SERVING from now on, but still takes calls.
  virtual void ReportUnready() = 0;

  // With the port that was chosen, if it was given as 0.
  virtual std::string address() const = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_GRPC_SERVER_H_
