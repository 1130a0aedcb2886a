// The synchronous API: a call's thread decodes, waits for a worker and encodes, but never computes.

#include "server/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>

#include "server/config.h"
#include "server/model_repository.h"
#include "server/screen.h"
#include "server/services.h"

namespace opserve {
namespace {

// Beyond those of the calls in progress: they poll, refuse, and answer probes and reflection.
constexpr int kSpareThreads = 32;

int Milliseconds(double seconds) { return static_cast<int>(seconds * 1e3); }

// Left to itself, gRPC starts a thread for every call that arrives.
void LimitThreads(grpc::ServerBuilder& builder, int threads) {
  grpc::ResourceQuota quota;
  builder.SetResourceQuota(quota.SetMaxThreads(threads));
}

void LimitReading(grpc::ServerBuilder& builder, const Screen& screen) {
  // Left to size its own window, gRPC reads tens of megabytes ahead of an upload, outside
  // --max-memory and on top of the two copies that a load holds.
  constexpr int kReadAheadBytes = 4 << 20;
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kReadAheadBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kReadAheadBytes);
  builder.SetMaxReceiveMessageSize(screen.transport_limit());
}

void SetConnectionLife(grpc::ServerBuilder& builder, const ServerConfig& config) {
  // By default, a client that pings more often than every five minutes is sent away.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 4000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  if (config.max_connection_age_seconds > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               std::max(1, Milliseconds(config.max_connection_age_seconds)));
  }
}

// A gRPC server on one address.
class Port {
 public:
  absl::Status Open(grpc::ServerBuilder& builder, std::string_view flag, const std::string& listen,
                    std::shared_ptr<grpc::ServerCredentials> credentials,
                    const std::vector<NamedService>& reported) {
    int number = 0;
    builder.AddListeningPort(listen, std::move(credentials), &number);
    // By default a second server would share the port without a word.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(absl::StrCat("cannot listen on ", Quote(listen), " (", flag,
                                                 "): the address is in use or not valid"));
    }
    for (const NamedService& named : reported) {
      server_->GetHealthCheckService()->SetServingStatus(named.name, true);
    }
    const bool chosen = !listen.starts_with("unix") && listen.ends_with(":0");
    address_ = chosen ? absl::StrCat(listen.substr(0, listen.size() - 1), number) : listen;
    return absl::OkStatus();
  }

  // For every service. It has no effect after ReportUnready.
  void Report(bool serving) {
    if (server_ != nullptr) server_->GetHealthCheckService()->SetServingStatus(serving);
  }

  void ReportUnready() {
    if (server_ != nullptr) server_->GetHealthCheckService()->Shutdown();
  }

  void Close(double drain_seconds) {
    if (server_ == nullptr) return;
    server_->Shutdown(std::chrono::system_clock::now() +
                      std::chrono::milliseconds(Milliseconds(drain_seconds)));
    server_->Wait();
  }

  const std::string& address() const { return address_; }

 private:
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

class RunningServer final : public GrpcServer {
 public:
  RunningServer(const ServerParts& parts, const AccessControl& access)
      : config_(parts.config),
        rpc_(parts.requests, access.tokens.get(), config_.max_calls),
        screen_(parts),
        services_(MakeServices(parts, rpc_)) {}

  ~RunningServer() override {
    ReportUnready();
    rpc_.Enter(Rpc::Phase::kDraining);
    main_.Close(config_.drain_seconds);
    health_.Close(0);
  }

  absl::Status Listen(const TlsFiles* tls) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    LimitThreads(builder, config_.max_calls + kSpareThreads);
    LimitReading(builder, screen_);
    SetConnectionLife(builder, config_);
    for (const auto& [name, service] : services_) {
      builder.RegisterService(
          screened_.emplace_back(Screened(name, *service, screen_, rpc_)).get());
    }
    ABSL_RETURN_IF_ERROR(main_.Open(
        builder, "--listen", config_.listen,
        tls != nullptr ? tls->credentials() : grpc::InsecureServerCredentials(), services_));
    return config_.health_listen == "off" ? absl::OkStatus() : ListenForProbes();
  }

  void FollowReadinessOf(ModelRepository& repository) {
    readiness_ = repository.WatchReadiness([this](bool ready) {
      main_.Report(ready);
      health_.Report(ready);
    });
  }

  void ReportUnready() override {
    rpc_.Enter(Rpc::Phase::kUnready);
    main_.ReportUnready();
    health_.ReportUnready();
  }

  std::string address() const override { return main_.address(); }

 private:
  absl::Status ListenForProbes() {
    constexpr int kMaxProbeBytes = 4 << 10;
    grpc::ServerBuilder builder;
    LimitThreads(builder, kSpareThreads);
    builder.SetMaxReceiveMessageSize(kMaxProbeBytes);
    ABSL_RETURN_IF_ERROR(health_.Open(builder, "--health-listen", config_.health_listen,
                                      grpc::InsecureServerCredentials(), services_));
    spdlog::info("health is also on {} without TLS", health_.address());
    return absl::OkStatus();
  }

  const ServerConfig& config_;
  Rpc rpc_;
  const Screen screen_;
  const std::vector<NamedService> services_;
  std::vector<std::unique_ptr<grpc::Service>> screened_;
  Port main_;
  Port health_;
  ModelRepository::Watch readiness_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const ServerParts& parts,
                                                              const AccessControl& access) {
  auto server = std::make_unique<RunningServer>(parts, access);
  ABSL_RETURN_IF_ERROR(server->Listen(access.tls.get()));
  server->FollowReadinessOf(parts.repository);
  return server;
}

}  // namespace opserve
