#ifndef OPSERVE_SERVER_API_OPSERVE_TUNING_HANDLERS_H_
#define OPSERVE_SERVER_API_OPSERVE_TUNING_HANDLERS_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "core/runtime/engine.h"
#include "opserve/v1/tuning.pb.h"

namespace opserve {

// What each RPC of TuningService does, apart from gRPC. Thread-safe.
class TuningHandlers {
 public:
  TuningHandlers(const Platform& platform, Engine& engine) : platform_(platform), engine_(engine) {}

  absl::Status AddRule(const v1::AddRuleRequest& request, v1::AddRuleResponse& response);
  absl::Status RemoveRule(const v1::RemoveRuleRequest& request, v1::RemoveRuleResponse& response);
  absl::Status ListRules(v1::ListRulesResponse& response);
  absl::Status CheckRules(const v1::CheckRulesRequest& request, v1::CheckRulesResponse& response);

  absl::Status Explain(const v1::ExplainRequest& request, RunControl& control,
                       v1::ExplainResponse& response);

  absl::Status ListCacheEntries(const v1::ListCacheEntriesRequest& request,
                                v1::ListCacheEntriesResponse& response);
  absl::Status PruneCache(const v1::PruneCacheRequest& request, v1::PruneCacheResponse& response);
  absl::Status ClearCache(v1::ClearCacheResponse& response);

  // `write` and `read` return false once the stream has ended. Hot shapes name models by their
  // handles, so they are exported only if `may_administer` is OK.
  absl::Status ExportCache(const v1::ExportCacheRequest& request,
                           absl::FunctionRef<bool(const v1::ExportCacheResponse&)> write,
                           const absl::Status& may_administer);
  absl::Status ImportCache(absl::FunctionRef<bool(v1::ImportCacheRequest&)> read,
                           v1::ImportCacheResponse& response);

 private:
  struct NamedProblem {
    Problem problem;
    std::string fingerprint;  // If it was named by a cache entry.
  };

  // Takes a problem's text, or the id of its cache entry.
  absl::StatusOr<NamedProblem> FindProblem(std::string_view name);

  const Platform& platform_;
  Engine& engine_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_TUNING_HANDLERS_H_
