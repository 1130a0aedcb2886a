#include "inference/grpc_service.grpc.pb.h"
#include "server/config.h"
#include "server/kserve/infer_stream.h"
#include "server/kserve/inference.h"
#include "server/kserve/reports.h"
#include "server/kserve/served_models.h"
#include "server/model_repository.h"
#include "server/services.h"

namespace opserve {
namespace kserve {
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

class Service final : public inference::GRPCInferenceService::Service {
 public:
  Service(const ServerParts& parts, const Rpc& rpc)
      : parts_(parts),
        rpc_(rpc),
        memory_(parts.config.system_shared_memory),
        streams_(parts_, memory_, rpc) {
    MarkMethodStreamed(MethodIndex("inference.GRPCInferenceService.ModelStreamInfer"),
                       RawHandler(this, &Service::RawStreamInfer));
  }

  grpc::Status ServerLive(grpc::ServerContext* context, const inference::ServerLiveRequest*,
                          inference::ServerLiveResponse* response) override {
    return rpc_.Serve("ServerLive", Access::kOpen, *context, [&](RunControl&) {
      response->set_live(true);
      return absl::OkStatus();
    });
  }

  grpc::Status ServerReady(grpc::ServerContext* context, const inference::ServerReadyRequest*,
                           inference::ServerReadyResponse* response) override {
    return rpc_.Serve("ServerReady", Access::kOpen, *context, [&](RunControl&) {
      response->set_ready(rpc_.ready() && parts_.repository.ready());
      return absl::OkStatus();
    });
  }

  grpc::Status ModelReady(grpc::ServerContext* context, const inference::ModelReadyRequest* request,
                          inference::ModelReadyResponse* response) override {
    return rpc_.Serve("ModelReady", Access::kUse, *context, [&](RunControl&) {
      response->set_ready(FindServed(parts_.models, request->name(), request->version()).ok());
      return absl::OkStatus();
    });
  }

  grpc::Status ServerMetadata(grpc::ServerContext* context, const inference::ServerMetadataRequest*,
                              inference::ServerMetadataResponse* response) override {
    return rpc_.Serve("ServerMetadata", Access::kUse, *context,
                      [&](RunControl&) { return ReportServer(parts_, *response); });
  }

  grpc::Status ModelMetadata(grpc::ServerContext* context,
                             const inference::ModelMetadataRequest* request,
                             inference::ModelMetadataResponse* response) override {
    return rpc_.Serve("ModelMetadata", Access::kUse, *context, [&](RunControl& control) {
      return ReportMetadata(parts_, *request, control, *response);
    });
  }

  grpc::Status ModelInfer(grpc::ServerContext* context, const inference::ModelInferRequest* request,
                          inference::ModelInferResponse* response) override {
    return rpc_.Serve("ModelInfer", Access::kUse, *context, [&](RunControl& control) {
      return Infer(parts_, memory_, *request, control, *response);
    });
  }

  grpc::Status RawStreamInfer(grpc::ServerContext* context, InferStream* stream) {
    return rpc_.Serve("ModelStreamInfer", Access::kUse, *context, [&](RunControl& control) {
      return streams_.Serve(*context, *stream, control);
    });
  }

  grpc::Status ModelConfig(grpc::ServerContext* context,
                           const inference::ModelConfigRequest* request,
                           inference::ModelConfigResponse* response) override {
    return rpc_.Serve("ModelConfig", Access::kUse, *context, [&](RunControl& control) {
      return ReportConfig(parts_, *request, control, *response->mutable_config());
    });
  }

  grpc::Status ModelStatistics(grpc::ServerContext* context,
                               const inference::ModelStatisticsRequest* request,
                               inference::ModelStatisticsResponse* response) override {
    return rpc_.Serve("ModelStatistics", Access::kUse, *context, [&](RunControl&) {
      return ReportStatistics(parts_.models, *request, *response);
    });
  }

  grpc::Status RepositoryIndex(grpc::ServerContext* context,
                               const inference::RepositoryIndexRequest* request,
                               inference::RepositoryIndexResponse* response) override {
    return rpc_.Serve("RepositoryIndex", Access::kUse, *context, [&](RunControl&) -> absl::Status {
      ABSL_RETURN_IF_ERROR(CheckRepositoryName(request->repository_name()));
      return ReportIndex(parts_.repository, request->ready(), *response);
    });
  }

  grpc::Status RepositoryModelLoad(grpc::ServerContext* context,
                                   const inference::RepositoryModelLoadRequest* request,
                                   inference::RepositoryModelLoadResponse*) override {
    const auto load = [&](RunControl& control) -> absl::Status {
      ABSL_RETURN_IF_ERROR(CheckRepositoryName(request->repository_name()));
      ABSL_ASSIGN_OR_RETURN(const std::string config, ConfigOf(*request));
      return parts_.repository.Load(request->model_name(), config, control);
    };
    return rpc_.Serve("RepositoryModelLoad", Access::kAdmin, *context, load);
  }

  grpc::Status RepositoryModelUnload(grpc::ServerContext* context,
                                     const inference::RepositoryModelUnloadRequest* request,
                                     inference::RepositoryModelUnloadResponse*) override {
    const auto unload = [&](RunControl& control) -> absl::Status {
      ABSL_RETURN_IF_ERROR(CheckRepositoryName(request->repository_name()));
      return parts_.repository.Unload(request->model_name(), control);
    };
    return rpc_.Serve("RepositoryModelUnload", Access::kAdmin, *context, unload);
  }

  grpc::Status SystemSharedMemoryStatus(
      grpc::ServerContext* context, const inference::SystemSharedMemoryStatusRequest* request,
      inference::SystemSharedMemoryStatusResponse* response) override {
    const auto list = [&](RunControl&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const std::vector<Region::Spec> specs, memory_.List(request->name()));
      for (const Region::Spec& spec : specs) {
        auto& region = (*response->mutable_regions())[spec.name];
        region.set_name(spec.name);
        region.set_key(spec.key);
        region.set_offset(spec.offset);
        region.set_byte_size(spec.bytes);
      }
      return absl::OkStatus();
    };
    return rpc_.Serve("SystemSharedMemoryStatus", Access::kUse, *context, list);
  }

  grpc::Status SystemSharedMemoryRegister(
      grpc::ServerContext* context, const inference::SystemSharedMemoryRegisterRequest* request,
      inference::SystemSharedMemoryRegisterResponse*) override {
    return rpc_.Serve("SystemSharedMemoryRegister", Access::kAdmin, *context, [&](RunControl&) {
      return memory_.Register(
          {request->name(), request->key(), request->offset(), request->byte_size()});
    });
  }

  grpc::Status SystemSharedMemoryUnregister(
      grpc::ServerContext* context, const inference::SystemSharedMemoryUnregisterRequest* request,
      inference::SystemSharedMemoryUnregisterResponse*) override {
    return rpc_.Serve("SystemSharedMemoryUnregister", Access::kAdmin, *context, [&](RunControl&) {
      memory_.Unregister(request->name());
      return absl::OkStatus();
    });
  }

  grpc::Status CudaSharedMemoryUnregister(grpc::ServerContext* context,
                                          const inference::CudaSharedMemoryUnregisterRequest*,
                                          inference::CudaSharedMemoryUnregisterResponse*) override {
    return rpc_.Serve("CudaSharedMemoryUnregister", Access::kUse, *context,
                      [](RunControl&) { return absl::OkStatus(); });
  }

 private:
  const ServerParts parts_;
  const Rpc& rpc_;
  SharedMemory memory_;
  StreamServer streams_;
};

}  // namespace
}  // namespace kserve

NamedService MakeKServeService(const ServerParts& parts, const Rpc& rpc) {
  return MakeService<inference::GRPCInferenceService, kserve::Service>(parts, rpc);
}

}  // namespace opserve
