#include "opserve/v1/tuning.grpc.pb.h"
#include "server/screen.h"
#include "server/services.h"
#include "server/tuning_handlers.h"

namespace opserve {
namespace {

using Context = grpc::ServerContext;

class Service final : public v1::TuningService::Service {
 public:
  Service(const ServerParts& parts, const Rpc& rpc)
      : handlers_(parts.platform, parts.engine), screen_(parts), rpc_(rpc) {
    MarkMethodStreamed(MethodIndex("opserve.v1.TuningService.ImportCache"),
                       RawHandler(this, &Service::RawImportCache));
  }

  grpc::Status AddRule(Context* context, const v1::AddRuleRequest* request,
                       v1::AddRuleResponse* response) override {
    return rpc_.Serve("AddRule", Access::kAdmin, *context,
                      [&](RunControl&) { return handlers_.AddRule(*request, *response); });
  }

  grpc::Status RemoveRule(Context* context, const v1::RemoveRuleRequest* request,
                          v1::RemoveRuleResponse* response) override {
    return rpc_.Serve("RemoveRule", Access::kAdmin, *context,
                      [&](RunControl&) { return handlers_.RemoveRule(*request, *response); });
  }

  grpc::Status ListRules(Context* context, const v1::ListRulesRequest* /*request*/,
                         v1::ListRulesResponse* response) override {
    return rpc_.Serve("ListRules", Access::kUse, *context,
                      [&](RunControl&) { return handlers_.ListRules(*response); });
  }

  grpc::Status CheckRules(Context* context, const v1::CheckRulesRequest* request,
                          v1::CheckRulesResponse* response) override {
    return rpc_.Serve("CheckRules", Access::kUse, *context,
                      [&](RunControl&) { return handlers_.CheckRules(*request, *response); });
  }

  grpc::Status Explain(Context* context, const v1::ExplainRequest* request,
                       v1::ExplainResponse* response) override {
    return rpc_.Serve("Explain", Access::kUse, *context, [&](RunControl& control) {
      return handlers_.Explain(*request, control, *response);
    });
  }

  grpc::Status ListCacheEntries(Context* context, const v1::ListCacheEntriesRequest* request,
                                v1::ListCacheEntriesResponse* response) override {
    return rpc_.Serve("ListCacheEntries", Access::kUse, *context,
                      [&](RunControl&) { return handlers_.ListCacheEntries(*request, *response); });
  }

  grpc::Status PruneCache(Context* context, const v1::PruneCacheRequest* request,
                          v1::PruneCacheResponse* response) override {
    return rpc_.Serve("PruneCache", Access::kAdmin, *context,
                      [&](RunControl&) { return handlers_.PruneCache(*request, *response); });
  }

  grpc::Status ClearCache(Context* context, const v1::ClearCacheRequest* /*request*/,
                          v1::ClearCacheResponse* response) override {
    return rpc_.Serve("ClearCache", Access::kAdmin, *context,
                      [&](RunControl&) { return handlers_.ClearCache(*response); });
  }

  grpc::Status ExportCache(Context* context, const v1::ExportCacheRequest* request,
                           grpc::ServerWriter<v1::ExportCacheResponse>* writer) override {
    const auto write = [writer](const v1::ExportCacheResponse& part) {
      return writer->Write(part);
    };
    return rpc_.Serve("ExportCache", Access::kUse, *context, [&](RunControl&) {
      return handlers_.ExportCache(*request, write, rpc_.Check(Access::kAdmin, *context));
    });
  }

  grpc::Status RawImportCache(Context* context, RawReader* reader,
                              v1::ImportCacheResponse* response) {
    ScreenedReader read(screen_, *reader);
    return rpc_.Serve("ImportCache", Access::kAdmin, *context, [&](RunControl&) {
      return read.Explain(handlers_.ImportCache(read, *response));
    });
  }

 private:
  TuningHandlers handlers_;
  const Screen screen_;
  const Rpc& rpc_;
};

}  // namespace

NamedService MakeTuningService(const ServerParts& parts, const Rpc& rpc) {
  return MakeService<v1::TuningService, Service>(parts, rpc);
}

}  // namespace opserve
