#include "server/grpc/grpc_server.h"

#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/kernel/platform.h"
#include "server/config.h"
#include "server/grpc/grpc_call.h"
#include "server/grpc/health.h"
#include "server/memory/memory_governor.h"
#include "server/models/repository/model_repository.h"
#include "server/grpc/public_call.h"
#include "server/grpc/reflection.h"
#include "server/api/opserve/services.h"

namespace opserve {
namespace {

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

// Starts each call by its path. To gRPC every method is then a stream of raw bytes, of which it
// reads nothing until it is asked to.
class Router final : public grpc::CallbackGenericService {
 public:
  Router(std::span<const Service> services, Health& health, const CallResources& resources)
      : resources_(resources) {
    for (const Service& service : services) {
      names_.push_back(service.full_name());
      for (const auto& entry : service.methods()) {
        routes_[absl::StrCat("/", service.full_name(), "/", entry.first.name)] =
            [this, &entry](grpc::CallbackServerContext& context) {
              return StartCall(entry.first, entry.second, resources_, context);
            };
      }
    }
    names_.insert(names_.end(), {"grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection"});
    AddPublic("/grpc.health.v1.Health/Check", PublicCall::Kind::kUnary,
            [&](const auto& request, PublicCall& call) {
              return health.Answer(request, /*watch=*/false, call);
            });
    AddPublic("/grpc.health.v1.Health/Watch", PublicCall::Kind::kServerStream,
            [&](const auto& request, PublicCall& call) {
              return health.Answer(request, /*watch=*/true, call);
            });
    for (const char* version : {"v1", "v1alpha"}) {
      AddPublic(absl::StrCat("/grpc.reflection.", version, ".ServerReflection/ServerReflectionInfo"),
              PublicCall::Kind::kBidirectional, [this](const auto& request, PublicCall& call) {
                return Reflect(names_, request, call);
              });
    }
  }

  RawReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    const auto route = routes_.find(context->method());
    if (route == routes_.end()) return CallbackGenericService::CreateReactor(context);
    return route->second(*context);
  }

 private:
  void AddPublic(const std::string& path, PublicCall::Kind kind, const PublicCall::Handler& handle) {
    routes_[path] = [=, this](grpc::CallbackServerContext& context) {
      return PublicCall::Start(kind, handle, context.peer(), resources_.transfers);
    };
  }

  const CallResources& resources_;
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, std::function<RawReactor*(grpc::CallbackServerContext&)>>
      routes_;
};

std::vector<std::string> NamesOf(std::span<const Service> services) {
  std::vector<std::string> names;
  for (const Service& service : services) names.push_back(service.full_name());
  return names;
}

void SetConnectionLife(grpc::ServerBuilder& builder, const ServerConfig& config) {
  // By default, a client that pings more often than every five minutes is sent away.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 4000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // This is also TCP's timeout for data that the peer does not take. Cancelling a call does not
  // free what gRPC has begun to write, so the connection of a frozen client has to end.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS,
                             Milliseconds(std::clamp(config.stall_seconds * 1.25, 2.0, 1e6)));
  if (config.max_connection_age_seconds > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               std::max(1, Milliseconds(config.max_connection_age_seconds)));
  }
}

// A gRPC server on one address.
class Listener {
 public:
  absl::Status Open(grpc::ServerBuilder& builder, std::string_view flag, const std::string& listen,
                    std::shared_ptr<grpc::ServerCredentials> credentials, Router& router) {
    builder.RegisterCallbackGenericService(&router);
    int number = 0;
    builder.AddListeningPort(listen, std::move(credentials), &number);
    // By default a second server would share the port without a word.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(absl::StrCat("cannot listen on ", Quote(listen), " (", flag,
                                                 "): the address is in use or not valid"));
    }
    const bool chosen = !listen.starts_with("unix") && listen.ends_with(":0");
    address_ = chosen ? absl::StrCat(listen.substr(0, listen.size() - 1), number) : listen;
    return absl::OkStatus();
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
                  MakeBenchService(parts_, rpc_), MakeKServeService(parts_, rpc_)},
        health_(NamesOf(services_)),
        router_(services_, health_, resources_),
        probe_router_({}, health_, resources_),
        readiness_(parts.repository.WatchReadiness([this](bool ready) { health_.Report(ready); })) {
  }

  ~RunningServer() override {
    ReportUnready();
    rpc_.Enter(CallInterceptor::Phase::kDraining);
    main_.Close(config_.drain_seconds);
    probes_.Close(0);
  }

  absl::Status Listen(const TlsFiles* tls) {
    grpc::ServerBuilder builder;
    // The last defence, should messages arrive faster than the memory governor can refuse them.
    constexpr size_t kQuotaMarginBytes = 48 << 20;
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(config_.max_memory + kQuotaMarginBytes));
    LimitReading(builder, config_);
    SetConnectionLife(builder, config_);
    ABSL_RETURN_IF_ERROR(main_.Open(
        builder, "--listen", config_.listen,
        tls != nullptr ? tls->credentials() : grpc::InsecureServerCredentials(), router_));
    return config_.health_listen == "off" ? absl::OkStatus() : ListenForProbes();
  }

  void ReportUnready() override {
    rpc_.Enter(CallInterceptor::Phase::kUnready);
    health_.Stop();
  }

  std::string address() const override { return main_.address(); }

 private:
  absl::Status ListenForProbes() {
    constexpr int kMaxProbeBytes = 4 << 10;
    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(kMaxProbeBytes);
    ABSL_RETURN_IF_ERROR(probes_.Open(builder, "--health-listen", config_.health_listen,
                                      grpc::InsecureServerCredentials(), probe_router_));
    spdlog::info("health is also on {} without TLS", probes_.address());
    return absl::OkStatus();
  }

  const ServerParts parts_;
  const ServerConfig& config_;
  CallInterceptor rpc_;
  const CallResources resources_;
  const std::vector<Service> services_;
  Health health_;
  Router router_;
  Router probe_router_;
  const ModelRepository::Watch readiness_;
  Listener main_;
  Listener probes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const ServerParts& parts,
                                                              const AccessControl& access) {
  auto server = std::make_unique<RunningServer>(parts, access);
  ABSL_RETURN_IF_ERROR(server->Listen(access.tls.get()));
  return server;
}

}  // namespace opserve
