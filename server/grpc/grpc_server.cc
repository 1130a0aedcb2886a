#include "server/grpc/grpc_server.h"

#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <limits>
#include <span>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/grpc/credentials.h"
#include "server/grpc/grpc_call.h"
#include "server/grpc/health.h"
#include "server/grpc/public_call.h"
#include "server/grpc/reflection.h"
#include "server/memory/memory_governor.h"
#include "server/models/repository/model_repository.h"

namespace opserve {
namespace {

int Milliseconds(double seconds) { return static_cast<int>(seconds * 1e3); }

// The size limit given to gRPC. gRPC refuses a longer message from its first bytes, but its error
// names no flag. So a message that is only somewhat too long is let through for GrpcCall to refuse.
int TransportLimit(const GrpcOptions& options) {
  constexpr uint64_t kMarginBytes = 32 << 20;
  return static_cast<int>(std::min<uint64_t>({2 * std::max(options.max_message_size, kMarginBytes),
                                              std::max(options.max_memory, kMarginBytes),
                                              std::numeric_limits<int>::max()}));
}

void LimitReading(grpc::ServerBuilder& builder, const GrpcOptions& options) {
  // A client may send this much of a call before it is asked for more, so each call that waits
  // holds as much. Left to size its own window, gRPC reads tens of megabytes ahead.
  constexpr uint64_t kMostBytes = 4 << 20;
  const uint64_t read_ahead =
      std::clamp<uint64_t>(options.max_memory / 4 / options.max_calls, 64 << 10, kMostBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, static_cast<int>(read_ahead));
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, static_cast<int>(kMostBytes));
  builder.SetMaxReceiveMessageSize(TransportLimit(options));
}

// Routes each call by its path. gRPC then treats every method as a stream of raw bytes, and reads
// nothing until it is asked to.
class Router final : public grpc::CallbackGenericService {
 public:
  Router(std::span<const Service> services, Health& health, const GrpcOptions& options,
         const ServerParts& parts)
      : parts_(parts) {
    for (const Service& service : services) {
      names_.push_back(service.full_name());
      for (const auto& entry : service.methods()) {
        routes_[absl::StrCat("/", service.full_name(), "/", entry.first.name)] =
            [&](grpc::CallbackServerContext& context) {
              return StartCall(entry.first, entry.second, parts, options.max_message_size, context);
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
      AddPublic(
          absl::StrCat("/grpc.reflection.", version, ".ServerReflection/ServerReflectionInfo"),
          PublicCall::Kind::kBidirectional,
          [this](const auto& request, PublicCall& call) { return Reflect(names_, request, call); });
    }
  }

  RawReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    const auto route = routes_.find(context->method());
    if (route == routes_.end()) return CallbackGenericService::CreateReactor(context);
    return route->second(*context);
  }

 private:
  void AddPublic(const std::string& path, PublicCall::Kind kind,
                 const PublicCall::Handler& handle) {
    routes_[path] = [=, this](grpc::CallbackServerContext& context) {
      return PublicCall::Start(kind, handle, context.peer(), parts_.memory.transfers());
    };
  }

  const ServerParts& parts_;
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, std::function<RawReactor*(grpc::CallbackServerContext&)>>
      routes_;
};

std::vector<std::string> NamesOf(std::span<const Service> services) {
  std::vector<std::string> names;
  for (const Service& service : services) names.push_back(service.full_name());
  return names;
}

void SetConnectionLife(grpc::ServerBuilder& builder, const GrpcOptions& options) {
  // By default, gRPC disconnects a client that pings more often than every five minutes.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 4000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // This is also TCP's timeout for data that the peer does not take. Cancelling a call does not
  // free what gRPC has begun to write, so the connection of a frozen client has to end.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS,
                             Milliseconds(std::clamp(options.stall_seconds * 1.25, 2.0, 1e6)));
  if (options.max_connection_age_seconds > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               std::max(1, Milliseconds(options.max_connection_age_seconds)));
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
    // By default a second server would silently share the port.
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
  RunningServer(const GrpcOptions& options, std::span<const Service> services,
                const ServerParts& parts)
      : options_(options),
        parts_(parts),
        health_(NamesOf(services)),
        router_(services, health_, options, parts),
        probe_router_({}, health_, options, parts),
        readiness_(parts.repository.WatchReadiness([this](bool ready) { health_.Report(ready); })) {
  }

  ~RunningServer() override {
    ReportUnready();
    parts_.interceptor.Enter(CallInterceptor::Phase::kDraining);
    main_.Close(options_.drain_seconds);
    probes_.Close(0);
    // gRPC has waited for the handlers on its own threads too, but TSan cannot see that.
    while (parts_.interceptor.calls_in_progress() > 0) std::this_thread::yield();
  }

  absl::Status Listen() {
    grpc::ServerBuilder builder;
    // A backstop, in case messages arrive faster than the memory governor can refuse them.
    constexpr size_t kQuotaMarginBytes = 48 << 20;
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(options_.max_memory + kQuotaMarginBytes));
    LimitReading(builder, options_);
    SetConnectionLife(builder, options_);
    ABSL_ASSIGN_OR_RETURN(const auto credentials, MakeServerCredentials(parts_.access.tls.get()));
    ABSL_RETURN_IF_ERROR(main_.Open(builder, "--listen", options_.listen, credentials, router_));
    return options_.health_listen == "off" ? absl::OkStatus() : ListenForProbes();
  }

  void ReportUnready() override {
    parts_.interceptor.Enter(CallInterceptor::Phase::kUnready);
    health_.Stop();
  }

  std::string address() const override { return main_.address(); }

 private:
  absl::Status ListenForProbes() {
    constexpr int kMaxProbeBytes = 4 << 10;
    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(kMaxProbeBytes);
    ABSL_RETURN_IF_ERROR(probes_.Open(builder, "--health-listen", options_.health_listen,
                                      grpc::InsecureServerCredentials(), probe_router_));
    spdlog::info("health is also on {} without TLS", probes_.address());
    return absl::OkStatus();
  }

  const GrpcOptions& options_;
  const ServerParts& parts_;

  Health health_;
  Router router_;
  Router probe_router_;
  const ModelRepository::Watch readiness_;
  Listener main_;
  Listener probes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const GrpcOptions& options,
                                                              std::span<const Service> services,
                                                              const ServerParts& parts) {
  auto server = std::make_unique<RunningServer>(options, services, parts);
  ABSL_RETURN_IF_ERROR(server->Listen());
  return server;
}

}  // namespace opserve
