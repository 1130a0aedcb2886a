#include "server/api/kserve/service.h"

#include "inference/grpc_service.pb.h"
#include "server/api/kserve/infer_stream.h"
#include "server/api/kserve/inference.h"
#include "server/api/kserve/reports.h"
#include "server/memory/shared_memory.h"
#include "server/models/repository/model_repository.h"
#include "server/models/served_models.h"

namespace opserve::kserve {
namespace {

absl::Status CheckRepositoryName(const std::string& name) {
  if (name.empty()) return absl::OkStatus();
  return Unimplemented("repository_name is ", Quote(name),
                       ", but must be empty: there is only one");
}

absl::StatusOr<std::string> ConfigOf(const inference::RepositoryModelLoadRequest& request) {
  std::string json;
  for (const auto& [key, value] : request.parameters()) {
    if (key != "config") {
      return Unimplemented("parameter ", Quote(key),
                           " is not supported; a model's files come from ",
                           "--model-repository, or through opserve.v1's Load");
    }
    if (!value.has_string_param()) return InvalidArgument("parameter 'config' is not a string");
    json = value.string_param();
  }
  return json;
}

void AddReports(const ServerParts& parts, Service& service) {
  service.AddUnary<inference::ServerLiveRequest, inference::ServerLiveResponse>(
      {"ServerLive", Access::kPublic}, [](const auto& /*request*/, auto& response, Call&) {
        response.set_live(true);
        return absl::OkStatus();
      });
  service.AddUnary<inference::ServerReadyRequest, inference::ServerReadyResponse>(
      {"ServerReady", Access::kPublic}, [&](const auto& /*request*/, auto& response, Call&) {
        response.set_ready(parts.interceptor.ready() && parts.repository.ready());
        return absl::OkStatus();
      });
  service.AddUnary<inference::ModelReadyRequest, inference::ModelReadyResponse>(
      {"ModelReady", Access::kUse}, [&](const auto& request, auto& response, Call&) {
        response.set_ready(FindServed(parts.models, request.name(), request.version()).ok());
        return absl::OkStatus();
      });
  service.AddUnary<inference::ServerMetadataRequest, inference::ServerMetadataResponse>(
      {"ServerMetadata", Access::kUse}, [&](const auto& /*request*/, auto& response, Call&) {
        return ReportServer(parts, response);
      });
  service.AddUnary<inference::ModelMetadataRequest, inference::ModelMetadataResponse>(
      {"ModelMetadata", Access::kUse}, [&](const auto& request, auto& response, Call& call) {
        return ReportMetadata(parts, request, call.control(), response);
      });
  service.AddUnary<inference::ModelConfigRequest, inference::ModelConfigResponse>(
      {"ModelConfig", Access::kUse}, [&](const auto& request, auto& response, Call& call) {
        return ReportConfig(parts, request, call.control(), *response.mutable_config());
      });
  service.AddUnary<inference::ModelStatisticsRequest, inference::ModelStatisticsResponse>(
      {"ModelStatistics", Access::kUse}, [&](const auto& request, auto& response, Call&) {
        return ReportStatistics(parts.models, request, response);
      });
}

void AddInference(const ServerParts& parts, Service& service) {
  service.AddUnary<inference::ModelInferRequest, inference::ModelInferResponse>(
      {"ModelInfer", Access::kUse, Method::Requests::kInference},
      [&](const auto& request, auto& response, Call& call) {
        return Infer(parts, request, call, call.control(), response);
      });
  service.AddStream({"ModelStreamInfer", Access::kUse, Method::Requests::kStream},
                    [streams = std::make_shared<InferStreamHandler>(parts)](Call& call) {
                      return streams->Serve(call);
                    });
}

void AddRepository(ModelRepository& repository, Service& service) {
  service.AddUnary<inference::RepositoryIndexRequest, inference::RepositoryIndexResponse>(
      {"RepositoryIndex", Access::kUse},
      [&](const auto& request, auto& response, Call&) -> absl::Status {
        ABSL_RETURN_IF_ERROR(CheckRepositoryName(request.repository_name()));
        return ReportIndex(repository, request.ready(), response);
      });
  service.AddUnary<inference::RepositoryModelLoadRequest, inference::RepositoryModelLoadResponse>(
      {"RepositoryModelLoad", Access::kAdmin},
      [&](const auto& request, auto& /*response*/, Call& call) -> absl::Status {
        ABSL_RETURN_IF_ERROR(CheckRepositoryName(request.repository_name()));
        ABSL_ASSIGN_OR_RETURN(const std::string config, ConfigOf(request));
        return repository.Load(request.model_name(), config, call.control());
      });
  service
      .AddUnary<inference::RepositoryModelUnloadRequest, inference::RepositoryModelUnloadResponse>(
          {"RepositoryModelUnload", Access::kAdmin},
          [&](const auto& request, auto& /*response*/, Call& call) -> absl::Status {
            ABSL_RETURN_IF_ERROR(CheckRepositoryName(request.repository_name()));
            return repository.Unload(request.model_name(), call.control());
          });
}

absl::Status ListRegions(const SharedMemory& memory, const std::string& name,
                         inference::SystemSharedMemoryStatusResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<SharedRegion::Spec> specs, memory.List(name));
  for (const SharedRegion::Spec& spec : specs) {
    auto& region = (*response.mutable_regions())[spec.name];
    region.set_name(spec.name);
    region.set_key(spec.key);
    region.set_offset(spec.offset);
    region.set_byte_size(spec.bytes);
  }
  return absl::OkStatus();
}

void AddSharedMemory(SharedMemory& memory, Service& service) {
  service.AddUnary<inference::SystemSharedMemoryStatusRequest,
                   inference::SystemSharedMemoryStatusResponse>(
      {"SystemSharedMemoryStatus", Access::kUse}, [&](const auto& request, auto& response, Call&) {
        return ListRegions(memory, request.name(), response);
      });
  service.AddUnary<inference::SystemSharedMemoryRegisterRequest,
                   inference::SystemSharedMemoryRegisterResponse>(
      {"SystemSharedMemoryRegister", Access::kAdmin},
      [&](const auto& request, auto& /*response*/, Call&) {
        return memory.Register(
            {request.name(), request.key(), request.offset(), request.byte_size()});
      });
  service.AddUnary<inference::SystemSharedMemoryUnregisterRequest,
                   inference::SystemSharedMemoryUnregisterResponse>(
      {"SystemSharedMemoryUnregister", Access::kAdmin},
      [&](const auto& request, auto& /*response*/, Call&) {
        memory.Unregister(request.name());
        return absl::OkStatus();
      });
  service.AddUnary<inference::CudaSharedMemoryUnregisterRequest,
                   inference::CudaSharedMemoryUnregisterResponse>(
      {"CudaSharedMemoryUnregister", Access::kUse},
      [](const auto& /*request*/, auto& /*response*/, Call&) { return absl::OkStatus(); });
}

}  // namespace

Service MakeService(const ServerParts& parts) {
  Service service("inference.GRPCInferenceService");

  AddReports(parts, service);
  AddInference(parts, service);
  AddRepository(parts.repository, service);
  AddSharedMemory(parts.shared_memory, service);
  return service;
}

}  // namespace opserve::kserve
