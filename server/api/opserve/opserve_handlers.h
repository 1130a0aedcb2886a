#ifndef OPSERVE_SERVER_API_OPSERVE_OPSERVE_HANDLERS_H_
#define OPSERVE_SERVER_API_OPSERVE_OPSERVE_HANDLERS_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "core/runtime/engine.h"
#include "opserve/v1/opserve.pb.h"
#include "server/models/run_model.h"
#include "server/models/model_table.h"
#include "server/api/opserve/upload.h"

namespace opserve {

class ModelRepository;

// The `defaults`, with the fields that are set in `given` in their place.
absl::StatusOr<RunOptions> Overlay(RunOptions defaults, const v1::RunOptions& given);

// What each RPC does, apart from gRPC. Thread-safe.
class OpserveHandlers {
 public:
  OpserveHandlers(const Platform& platform, Engine& engine, ModelTable& models, Dispatcher& dispatcher,
           ModelRepository& repository)
      : platform_(platform),
        engine_(engine),
        models_(models),
        dispatcher_(dispatcher),
        repository_(repository) {}

  absl::Status Run(const v1::RunRequest& request, RunControl& control, v1::RunResponse& response);

  // `may_administer` is OK, or the refusal for a caller who is not an admin.
  absl::Status Load(LoadReader read, RunControl& control, v1::LoadResponse& response,
                    const absl::Status& may_administer = {});
  absl::Status Inspect(LoadReader read, v1::InspectResponse& response) const;

  absl::Status Tune(const v1::TuneRequest& request, RunControl& control,
                    absl::FunctionRef<void(const v1::TuneResponse&)> write);

  absl::Status Unload(const v1::UnloadRequest& request, RunControl& control,
                      const absl::Status& may_administer = {});
  absl::Status ListModels(const v1::ListModelsRequest& request, v1::ListModelsResponse& response,
                          const absl::Status& may_administer) const;
  absl::Status ListOps(const v1::ListOpsRequest& request, v1::ListOpsResponse& response) const;
  absl::Status ListDevices(v1::ListDevicesResponse& response) const;
  absl::Status GetCacheStats(v1::GetCacheStatsResponse& response) const;

 private:
  absl::StatusOr<LoadedModel> TargetOf(const v1::RunRequest& request);

  const Platform& platform_;
  Engine& engine_;
  ModelTable& models_;
  Dispatcher& dispatcher_;
  ModelRepository& repository_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_OPSERVE_HANDLERS_H_
