#ifndef OPSERVE_SERVER_API_OPSERVE_DESCRIBE_H_
#define OPSERVE_SERVER_API_OPSERVE_DESCRIBE_H_

#include <string>

#include "core/formats/model_summary.h"
#include "core/runtime/engine.h"
#include "opserve/v1/opserve.pb.h"
#include "server/models/loaded_model.h"
#include "server/models/repository/model_repository.h"

// Converts the server's state and results to messages.

namespace opserve {

v1::RunReport Describe(const RunResult& result);
v1::ModelInfo Describe(const LoadedModel& loaded);
v1::ModelFailure Describe(const ModelRepository::Failure& failure);
v1::InspectResponse Describe(const ModelSummary& summary);
v1::OpInfo Describe(const OpSchema& schema);
v1::DeviceInfo Describe(const DeviceInfo& device, const BackendNames& backends, int workers);
v1::GetCacheStatsResponse DescribeTuning(const Engine& engine, std::span<const LoadedModel> models);

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_DESCRIBE_H_
