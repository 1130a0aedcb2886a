#ifndef OPSERVE_SERVER_SERVICES_H_
#define OPSERVE_SERVER_SERVICES_H_

#include <grpcpp/impl/service_type.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "server/rpc.h"
#include "server/server_parts.h"

namespace opserve {

struct NamedService {
  std::string name;  // As health checks ask for it.
  std::unique_ptr<grpc::Service> service;
};

// `Generated` is the class that protoc wrote for the service, such as v1::OpserveService.
template <typename Generated, typename Implementation, typename... Arguments>
NamedService MakeService(Arguments&&... arguments) {
  return {Generated::service_full_name(),
          std::make_unique<Implementation>(std::forward<Arguments>(arguments)...)};
}

// Each service has a file of its own, and passes every call through `rpc`.
NamedService MakeBenchService(const ServerParts& parts, const Rpc& rpc);
NamedService MakeKServeService(const ServerParts& parts, const Rpc& rpc);
NamedService MakeOpserveService(const ServerParts& parts, const Rpc& rpc);
NamedService MakeTuningService(const ServerParts& parts, const Rpc& rpc);

std::vector<NamedService> MakeServices(const ServerParts& parts, const Rpc& rpc);

}  // namespace opserve

#endif  // OPSERVE_SERVER_SERVICES_H_
