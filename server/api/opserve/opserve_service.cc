#include "server/call/call_ids.h"
#include "server/api/opserve/opserve_handlers.h"
#include "server/api/opserve/services.h"

namespace opserve {

Service MakeOpserveService(const ServerParts& parts, const CallInterceptor& rpc) {
  constexpr auto kLarge = Method::Requests::kLarge;
  OpserveHandlers& handlers = parts.handlers;
  // Lets a client tell a model that a restart lost from one that somebody unloaded. A client that
  // names no holder cannot ask about an expiry, so the part after the dot makes that look like a
  // restart to it.
  const auto identify_process = [instance = FreshId(), &models = parts.models](Call& call) {
    call.AddTrailer("opserve-instance", absl::StrCat(instance, ".", models.anonymous_expiries()));
  };
  Service service("opserve.v1.OpserveService");
  service.AddUnary<v1::RunRequest, v1::RunResponse>(
      {"Run", Access::kUse, kLarge, Call::Tensors::kShared},
      [&](const auto& request, auto& response, Call& call) {
        return handlers.Run(request, call.control(), response);
      });
  service.AddClientStream<v1::LoadResponse>(
      {"Load", Access::kLoad, kLarge},
      [&, identify_process](const auto& read, auto& response, Call& call) {
        identify_process(call);
        return handlers.Load(read, call.control(), response, rpc.Check(Access::kAdmin, call));
      });
  service.AddClientStream<v1::InspectResponse>(
      {"Inspect", Access::kUse, kLarge},
      [&](const auto& read, auto& response, Call&) { return handlers.Inspect(read, response); });
  service.AddServerStream<v1::TuneRequest>({"Tune", Access::kUse, kLarge},
                                       [&](const auto& request, const auto& write, Call& call) {
                                         return handlers.Tune(request, call.control(), write);
                                       });
  service.AddUnary<v1::UnloadRequest, v1::UnloadResponse>(
      {"Unload", Access::kLoad}, [&](const auto& request, auto& /*response*/, Call& call) {
        return handlers.Unload(request, call.control(), rpc.Check(Access::kAdmin, call));
      });
  service.AddUnary<v1::ListModelsRequest, v1::ListModelsResponse>(
      {"ListModels", Access::kUse},
      [&, identify_process](const auto& request, auto& response, Call& call) {
        identify_process(call);
        return handlers.ListModels(request, response, rpc.Check(Access::kAdmin, call));
      });
  service.AddUnary<v1::ListOpsRequest, v1::ListOpsResponse>(
      {"ListOps", Access::kUse}, [&](const auto& request, auto& response, Call&) {
        return handlers.ListOps(request, response);
      });
  service.AddUnary<v1::ListDevicesRequest, v1::ListDevicesResponse>(
      {"ListDevices", Access::kUse}, [&](const auto& /*request*/, auto& response, Call&) {
        return handlers.ListDevices(response);
      });
  service.AddUnary<v1::GetCacheStatsRequest, v1::GetCacheStatsResponse>(
      {"GetCacheStats", Access::kUse}, [&](const auto& /*request*/, auto& response, Call&) {
        return handlers.GetCacheStats(response);
      });
  return service;
}

}  // namespace opserve
