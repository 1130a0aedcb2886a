// The synchronous API: a call's thread decodes, waits for a worker and encodes, but never computes.
// The bounded queue bounds how many such threads wait.

#include "server/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <chrono>

#include "core/base/exceptions.h"
#include "core/base/stopwatch.h"
#include "opserve/v1/opserve.grpc.pb.h"
#include "server/handlers.h"

namespace opserve {
namespace {

using Context = grpc::ServerContext;

// A status travels as metadata, of which clients accept 8 KiB, with some bytes escaped to three.
std::string Shorten(std::string_view message) {
  constexpr size_t kMaxEscaped = 6000;
  size_t escaped = 0;
  for (size_t i = 0; i < message.size(); ++i) {
    const bool starts_character = (message[i] & 0xC0) != 0x80;
    if (escaped > kMaxEscaped && starts_character) return absl::StrCat(message.substr(0, i), "...");
    escaped += message[i] >= ' ' && message[i] <= '~' && message[i] != '%' ? 1 : 3;
  }
  return std::string(message);
}

class Service final : public v1::OpserveService::Service {
 public:
  Service(Handlers& handlers, RequestCounts& counts) : handlers_(handlers), counts_(counts) {}

  grpc::Status Run(Context* context, const v1::RunRequest* request,
                   v1::RunResponse* response) override {
    return Serve("Run", *context,
                 [&](RunControl& control) { return handlers_.Run(*request, control, *response); });
  }

  grpc::Status Load(Context* context, grpc::ServerReader<v1::LoadRequest>* reader,
                    v1::LoadResponse* response) override {
    const auto read = [reader](v1::LoadRequest& request) { return reader->Read(&request); };
    return Serve("Load", *context,
                 [&](RunControl& control) { return handlers_.Load(read, control, *response); });
  }

  grpc::Status Inspect(Context* context, grpc::ServerReader<v1::LoadRequest>* reader,
                       v1::InspectResponse* response) override {
    const auto read = [reader](v1::LoadRequest& request) { return reader->Read(&request); };
    return Serve("Inspect", *context,
                 [&](RunControl&) { return handlers_.Inspect(read, *response); });
  }

  grpc::Status Tune(Context* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    const auto write = [writer](const v1::TuneResponse& response) { writer->Write(response); };
    return Serve("Tune", *context,
                 [&](RunControl& control) { return handlers_.Tune(*request, control, write); });
  }

  grpc::Status Unload(Context* context, const v1::UnloadRequest* request,
                      v1::UnloadResponse* /*response*/) override {
    return Serve("Unload", *context, [&](RunControl&) { return handlers_.Unload(*request); });
  }

  grpc::Status ListModels(Context* context, const v1::ListModelsRequest* /*request*/,
                          v1::ListModelsResponse* response) override {
    return Serve("ListModels", *context,
                 [&](RunControl&) { return handlers_.ListModels(*response); });
  }

  grpc::Status ListOps(Context* context, const v1::ListOpsRequest* request,
                       v1::ListOpsResponse* response) override {
    return Serve("ListOps", *context,
                 [&](RunControl&) { return handlers_.ListOps(*request, *response); });
  }

  grpc::Status ListDevices(Context* context, const v1::ListDevicesRequest* /*request*/,
                           v1::ListDevicesResponse* response) override {
    return Serve("ListDevices", *context,
                 [&](RunControl&) { return handlers_.ListDevices(*response); });
  }

  grpc::Status GetCacheStats(Context* context, const v1::GetCacheStatsRequest* /*request*/,
                             v1::GetCacheStatsResponse* response) override {
    return Serve("GetCacheStats", *context,
                 [&](RunControl&) { return handlers_.GetCacheStats(*response); });
  }

 private:
  grpc::Status Serve(std::string_view method, const Context& context,
                     absl::FunctionRef<absl::Status(RunControl&)> handle) {
    const Stopwatch watch;
    RunControl control{Cancellation(context.deadline())};
    control.poll = [&] {
      if (context.IsCancelled()) control.cancellation.Cancel();
    };
    const absl::Status status = CatchExceptions([&] { return handle(control); });
    counts_.Add(method, status.code());
    const std::string message = Shorten(status.message());
    spdlog::log(absl::IsInternal(status) ? spdlog::level::err : spdlog::level::debug,
                "{} ended {} after {:.3f} ms. {}", method, absl::StatusCodeToString(status.code()),
                watch.seconds() * 1e3, message);
    return {static_cast<grpc::StatusCode>(status.code()), message};
  }

  Handlers& handlers_;
  RequestCounts& counts_;
};

class RunningServer : public GrpcServer {
 public:
  RunningServer(const ServerConfig& config, Handlers& handlers, RequestCounts& counts)
      : config_(config), service_(handlers, counts) {}

  ~RunningServer() override {
    if (server_ == nullptr) return;
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() +
                      std::chrono::milliseconds(static_cast<int64_t>(config_.drain_seconds * 1e3)));
    server_->Wait();
  }

  absl::Status Listen() {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(config_.listen, grpc::InsecureServerCredentials(), &port_);
    // By default a second server would share the port without a word.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Left to size its own window, gRPC reads tens of megabytes ahead of an upload, outside
    // --max-memory and on top of the two copies that a load holds.
    constexpr int kReadAheadBytes = 4 << 20;
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kReadAheadBytes);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kReadAheadBytes);
    builder.SetMaxReceiveMessageSize(static_cast<int>(config_.max_message_size));
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError("cannot listen on " + Quote(config_.listen) +
                                    " (--listen): the address is in use or not valid");
    }
    server_->GetHealthCheckService()->SetServingStatus(v1::OpserveService::service_full_name(),
                                                       true);
    return absl::OkStatus();
  }

  std::string address() const override {
    const std::string& listen = config_.listen;
    if (listen.starts_with("unix") || !listen.ends_with(":0")) return listen;
    return absl::StrCat(listen.substr(0, listen.size() - 1), port_);
  }

 private:
  const ServerConfig& config_;
  Service service_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const ServerConfig& config,
                                                              Handlers& handlers,
                                                              RequestCounts& counts) {
  auto server = std::make_unique<RunningServer>(config, handlers, counts);
  ABSL_RETURN_IF_ERROR(server->Listen());
  return server;
}

}  // namespace opserve
