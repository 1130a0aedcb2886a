#include <memory>

#include "server/api/opserve/services.h"
#include "server/api/opserve/tuning_handlers.h"

namespace opserve {

Service MakeTuningService(const ServerParts& parts, const CallInterceptor& rpc) {
  const auto handlers = std::make_shared<TuningHandlers>(parts.platform, parts.engine);
  Service service("opserve.v1.TuningService");
  service.AddUnary<v1::AddRuleRequest, v1::AddRuleResponse>(
      {"AddRule", Access::kAdmin}, [=](const auto& request, auto& response, Call&) {
        return handlers->AddRule(request, response);
      });
  service.AddUnary<v1::RemoveRuleRequest, v1::RemoveRuleResponse>(
      {"RemoveRule", Access::kAdmin}, [=](const auto& request, auto& response, Call&) {
        return handlers->RemoveRule(request, response);
      });
  service.AddUnary<v1::ListRulesRequest, v1::ListRulesResponse>(
      {"ListRules", Access::kUse}, [=](const auto& /*request*/, auto& response, Call&) {
        return handlers->ListRules(response);
      });
  service.AddUnary<v1::CheckRulesRequest, v1::CheckRulesResponse>(
      {"CheckRules", Access::kUse}, [=](const auto& request, auto& response, Call&) {
        return handlers->CheckRules(request, response);
      });
  service.AddUnary<v1::ExplainRequest, v1::ExplainResponse>(
      {"Explain", Access::kUse}, [=](const auto& request, auto& response, Call& call) {
        return handlers->Explain(request, call.control(), response);
      });
  service.AddUnary<v1::ListCacheEntriesRequest, v1::ListCacheEntriesResponse>(
      {"ListCacheEntries", Access::kUse}, [=](const auto& request, auto& response, Call&) {
        return handlers->ListCacheEntries(request, response);
      });
  service.AddUnary<v1::PruneCacheRequest, v1::PruneCacheResponse>(
      {"PruneCache", Access::kAdmin}, [=](const auto& request, auto& response, Call&) {
        return handlers->PruneCache(request, response);
      });
  service.AddUnary<v1::ClearCacheRequest, v1::ClearCacheResponse>(
      {"ClearCache", Access::kAdmin}, [=](const auto& /*request*/, auto& response, Call&) {
        return handlers->ClearCache(response);
      });
  service.AddServerStream<v1::ExportCacheRequest>(
      {"ExportCache", Access::kUse},
      [handlers, &rpc](const auto& request, const auto& write, Call& call) {
        return handlers->ExportCache(request, write, rpc.Check(Access::kAdmin, call));
      });
  service.AddClientStream<v1::ImportCacheResponse>({"ImportCache", Access::kAdmin},
                                             [=](const auto& read, auto& response, Call&) {
                                               return handlers->ImportCache(read, response);
                                             });
  return service;
}

}  // namespace opserve
