#include "server/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <limits>
#include <vector>

#include "core/kernel/platform.h"
#include "server/config.h"
#include "server/grpc_call.h"
#include "server/memory_governor.h"
#include "server/model_repository.h"
#include "server/services.h"

namespace opserve {
namespace {

// Only reflection runs on gRPC's synchronous threads, one for each of its streams.
constexpr int kReflectionThreads = 32;

int Milliseconds(double seconds) { return static_cast<int>(seconds * 1e3); }

// What gRPC is to let through. It refuses a longer message by its first bytes, but names no flag,
// so one that is only somewhat too long is left for GrpcCall to refuse.
int TransportLimit(const ServerConfig& config) {
  constexpr uint64_t kMarginBytes = 32 << 20;
  return static_cast<int>(std::min<uint64_t>({2 * std::max(config.max_message_size, kMarginBytes),
                                              std::max(config.max_memory, kMarginBytes),
                                              std::numeric_limits<int>::max()}));
}

void LimitReading(grpc::ServerBuilder& builder, const ServerConfig& config) {
  // A client may send this much of a call before it is asked for more, so each call that waits
  // holds as much. Left to size its own window, gRPC reads tens of megabytes ahead.
  constexpr uint64_t kMostBytes = 4 << 20;
  const uint64_t read_ahead =
      std::clamp<uint64_t>(config.max_memory / 4 / config.max_calls, 64 << 10, kMostBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, static_cast<int>(read_ahead));
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, static_cast<int>(kMostBytes));
  builder.SetMaxReceiveMessageSize(TransportLimit(config));
}

// Every method is a stream of raw bytes to gRPC, which then reads nothing until it is asked to.
// Its public generic service would do the same, but reflection would not list the services.
class RawService final : public grpc::Service {
 public:
  RawService(const opserve::Service& service, const CallResources& resources) {
    using grpc::internal::RpcMethod;
    using Handler = grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>;
    for (const auto& entry : service.methods()) {
      paths_.push_back(absl::StrCat("/", service.full_name(), "/", entry.first.name));
      AddMethod(new grpc::internal::RpcServiceMethod(paths_.back().c_str(),
                                                     RpcMethod::BIDI_STREAMING, nullptr));
      MarkMethodRawCallback(static_cast<int>(paths_.size()) - 1,
                            new Handler([&entry, &resources](grpc::CallbackServerContext* context) {
                              return StartCall(entry.first, entry.second, resources, *context);
                            }));
    }
  }

 private:
  std::deque<std::string> paths_;  // gRPC keeps pointers to them.
};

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
                    const std::vector<Service>& reported) {
    int number = 0;
    builder.AddListeningPort(listen, std::move(credentials), &number);
    // By default a second server would share the port without a word.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(absl::StrCat("cannot listen on ", Quote(listen), " (", flag,
                                                 "): the address is in use or not valid"));
    }
    for (const Service& service : reported) {
      server_->GetHealthCheckService()->SetServingStatus(service.full_name(), true);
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
      : parts_(parts),
        config_(parts.config),
        rpc_(parts.requests, access, config_.max_calls),
        resources_{rpc_,
                   parts.threads,
                   parts.platform.allocator(),
                   parts.memory.transfers(),
                   parts.memory.reads(),
                   config_.max_message_size},
        services_{MakeOpserveService(parts_, rpc_), MakeTuningService(parts_, rpc_),
                  MakeBenchService(parts_, rpc_), MakeKServeService(parts_, rpc_)} {}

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
    // gRPC's own health and reflection read a stranger's messages, up to this quota.
    constexpr size_t kQuotaMarginBytes = 48 << 20;
    grpc::ResourceQuota quota;
    builder.SetResourceQuota(
        quota.SetMaxThreads(kReflectionThreads).Resize(config_.max_memory + kQuotaMarginBytes));
    LimitReading(builder, config_);
    SetConnectionLife(builder, config_);
    for (const Service& service : services_) {
      builder.RegisterService(&raw_services_.emplace_back(service, resources_));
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
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kReflectionThreads));
    builder.SetMaxReceiveMessageSize(kMaxProbeBytes);
    ABSL_RETURN_IF_ERROR(health_.Open(builder, "--health-listen", config_.health_listen,
                                      grpc::InsecureServerCredentials(), services_));
    spdlog::info("health is also on {} without TLS", health_.address());
    return absl::OkStatus();
  }

  const ServerParts parts_;
  const ServerConfig& config_;
  Rpc rpc_;
  const CallResources resources_;
  const std::vector<Service> services_;
  std::deque<RawService> raw_services_;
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
