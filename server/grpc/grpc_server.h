#ifndef OPSERVE_SERVER_GRPC_GRPC_SERVER_H_
#define OPSERVE_SERVER_GRPC_GRPC_SERVER_H_

#include <memory>
#include <string>

#include "core/base/status.h"
#include "server/auth/access_control.h"
#include "server/api/server_parts.h"

namespace opserve {

// Serves the services, health and reflection, and health again on --health-listen.
class GrpcServer {
 public:
  // `access` outlives the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const ServerParts& parts,
                                                           const AccessControl& access);

  // Reports NOT_SERVING, gives running calls --drain-seconds, cancels the rest and waits for them.
  virtual ~GrpcServer() = default;

  // Reports NOT_SERVING from now on, but still takes calls.
  virtual void ReportUnready() = 0;

  // With the port that was chosen, if it was given as 0.
  virtual std::string address() const = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_GRPC_SERVER_H_
