#include "server/bench_handler.h"
#include "server/services.h"

namespace opserve {

Service MakeBenchService(const ServerParts& parts, const Rpc& /*rpc*/) {
  Service service("opserve.v1.BenchService");
  service.AddDownload<v1::BenchRequest>({"Bench", Access::kUse, Method::Requests::kLarge},
                                        [&](const auto& request, const auto& write, Call& call) {
                                          return HandleBench(parts, request, call.control(), write);
                                        });
  return service;
}

}  // namespace opserve
