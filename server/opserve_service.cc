#include "opserve/v1/opserve.grpc.pb.h"
#include "server/call_ids.h"
#include "server/handlers.h"
#include "server/screen.h"
#include "server/services.h"

namespace opserve {
namespace {

using Context = grpc::ServerContext;

class Service final : public v1::OpserveService::Service {
 public:
  Service(const ServerParts& parts, const Rpc& rpc)
      : handlers_(parts.handlers), models_(parts.models), screen_(parts), rpc_(rpc) {
    MarkMethodStreamed(MethodIndex("opserve.v1.OpserveService.Load"),
                       RawHandler(this, &Service::RawLoad));
    MarkMethodStreamed(MethodIndex("opserve.v1.OpserveService.Inspect"),
                       RawHandler(this, &Service::RawInspect));
  }

  grpc::Status Run(Context* context, const v1::RunRequest* request,
                   v1::RunResponse* response) override {
    return rpc_.Serve("Run", Access::kUse, *context, [&](RunControl& control) {
      return handlers_.Run(*request, control, *response);
    });
  }

  grpc::Status RawLoad(Context* context, RawReader* reader, v1::LoadResponse* response) {
    ScreenedReader read(screen_, *reader);
    IdentifyProcess(*context);
    return rpc_.Serve("Load", Access::kLoad, *context, [&](RunControl& control) {
      return read.Explain(
          handlers_.Load(read, control, *response, rpc_.Check(Access::kAdmin, *context)));
    });
  }

  grpc::Status RawInspect(Context* context, RawReader* reader, v1::InspectResponse* response) {
    ScreenedReader read(screen_, *reader);
    return rpc_.Serve("Inspect", Access::kUse, *context, [&](RunControl&) {
      return read.Explain(handlers_.Inspect(read, *response));
    });
  }

  grpc::Status Tune(Context* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    const auto write = [writer](const v1::TuneResponse& response) { writer->Write(response); };
    return rpc_.Serve("Tune", Access::kUse, *context, [&](RunControl& control) {
      return handlers_.Tune(*request, control, write);
    });
  }

  grpc::Status Unload(Context* context, const v1::UnloadRequest* request,
                      v1::UnloadResponse* /*response*/) override {
    return rpc_.Serve("Unload", Access::kLoad, *context, [&](RunControl& control) {
      return handlers_.Unload(*request, control, rpc_.Check(Access::kAdmin, *context));
    });
  }

  grpc::Status ListModels(Context* context, const v1::ListModelsRequest* request,
                          v1::ListModelsResponse* response) override {
    IdentifyProcess(*context);
    return rpc_.Serve("ListModels", Access::kUse, *context, [&](RunControl&) {
      return handlers_.ListModels(*request, *response, rpc_.Check(Access::kAdmin, *context));
    });
  }

  grpc::Status ListOps(Context* context, const v1::ListOpsRequest* request,
                       v1::ListOpsResponse* response) override {
    return rpc_.Serve("ListOps", Access::kUse, *context,
                      [&](RunControl&) { return handlers_.ListOps(*request, *response); });
  }

  grpc::Status ListDevices(Context* context, const v1::ListDevicesRequest* /*request*/,
                           v1::ListDevicesResponse* response) override {
    return rpc_.Serve("ListDevices", Access::kUse, *context,
                      [&](RunControl&) { return handlers_.ListDevices(*response); });
  }

  grpc::Status GetCacheStats(Context* context, const v1::GetCacheStatsRequest* /*request*/,
                             v1::GetCacheStatsResponse* response) override {
    return rpc_.Serve("GetCacheStats", Access::kUse, *context,
                      [&](RunControl&) { return handlers_.GetCacheStats(*response); });
  }

 private:
  // Lets a client tell a model that a restart lost from one that somebody unloaded. A client that
  // names no holder cannot ask about an expiry, so the part after the dot makes that look like a
  // restart to it.
  void IdentifyProcess(Context& context) const {
    context.AddTrailingMetadata("opserve-instance",
                                absl::StrCat(instance_, ".", models_.anonymous_expiries()));
  }

  const std::string instance_ = FreshId();
  Handlers& handlers_;
  const ModelTable& models_;
  const Screen screen_;
  const Rpc& rpc_;
};

}  // namespace

NamedService MakeOpserveService(const ServerParts& parts, const Rpc& rpc) {
  return MakeService<v1::OpserveService, Service>(parts, rpc);
}

}  // namespace opserve
