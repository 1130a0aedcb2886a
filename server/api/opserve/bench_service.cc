#include "server/api/opserve/bench_handler.h"
#include "server/api/opserve/services.h"

namespace opserve {

Service MakeBenchService(const ServerParts& parts, const CallInterceptor& /*rpc*/) {
  Service service("opserve.v1.BenchService");
  service.AddServerStream<v1::BenchRequest>({"Bench", Access::kUse, Method::Requests::kLarge},
                                        [&](const auto& request, const auto& write, Call& call) {
                                          return HandleBench(parts, request, call.control(), write);
                                        });
  return service;
}

}  // namespace opserve
