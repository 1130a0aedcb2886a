#include "server/services.h"

namespace opserve {

std::vector<NamedService> MakeServices(const ServerParts& parts, const Rpc& rpc) {
  std::vector<NamedService> services;
  services.push_back(MakeOpserveService(parts, rpc));
  services.push_back(MakeTuningService(parts, rpc));
  services.push_back(MakeBenchService(parts, rpc));
  services.push_back(MakeKServeService(parts, rpc));
  return services;
}

}  // namespace opserve
