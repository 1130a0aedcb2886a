#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "core/autotune/bench/device_check.h"
#include "core/autotune/cache/cache_export.h"
#include "core/autotune/cache/entry_table.h"
#include "core/autotune/sharing/sharing.h"
#include "core/backends/cpu/cpu_device.h"
#include "core/base/exceptions.h"
#include "core/base/heap_reserve.h"
#include "core/base/numbers.h"
#include "core/base/periodic_task.h"
#include "core/base/suggest.h"
#include "core/base/topology.h"
#include "core/base/version.h"
#include "core/kernel/thread_pool.h"
#include "core/ops/ops.h"
#include "core/tensor/memory_checks.h"
#include "server/accelerators.h"
#include "server/api/kserve/service.h"
#include "server/api/opserve/services.h"
#include "server/auth/access_control.h"
#include "server/call/call_threads.h"
#include "server/config.h"
#include "server/grpc/grpc_server.h"
#include "server/http/kserve_handler.h"
#include "server/http/metrics_handler.h"
#include "server/memory/memory_governor.h"
#include "server/memory/process_usage.h"
#include "server/memory/shared_memory.h"
#include "server/models/repository/model_repository.h"
#include "server/telemetry/logging.h"
#include "server/telemetry/metrics.h"

namespace opserve {
namespace {

// Called before any thread starts, so that all inherit the mask and only sigwait sees these.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A closed log pipe or a limit on file size is an error to report, not a reason to die.
  for (const int ignored : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(ignored, SIG_IGN));
  return signals;
}

absl::Status Register(const ServerConfig& config, Platform& platform) {
  ABSL_RETURN_IF_ERROR(RegisterOps(platform.ops()));
  // There is one copy of the weights, which the threads of every node read.
  if (const std::vector<int> nodes = ReadCpuTopology(AllowedCpus()).nodes; nodes.size() > 1) {
    spdlog::info("the CPUs are on {} NUMA nodes, and the server {} its memory over them",
                 nodes.size(), InterleaveMemory(nodes) ? "spreads" : "cannot spread");
  }
  StartThreadPool(config.threads);
  ABSL_RETURN_IF_ERROR(RegisterCpu(platform, config.threads_per_request));
  ABSL_RETURN_IF_ERROR(LoadBackendModules(config.modules, platform));
  for (const std::unique_ptr<Device>& device : platform.devices()) {
    spdlog::info("device {}: {}; memory {}", device->info().name(), device->info().fingerprint,
                 FormatBytes(device->info().memory_bytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Engine>> StartEngine(const ServerConfig& config,
                                                    Platform& platform) {
  EngineConfig with_rules = config.engine;
  ABSL_ASSIGN_OR_RETURN(with_rules.rules, LoadRules(config.rules_file, platform.ops()));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Engine> engine,
                        Engine::Start(platform, std::move(with_rules)));
  engine->cache().entries().LimitGrowth(config.max_memory / 2);
  for (const std::string& path : config.cache_imports) {
    ABSL_RETURN_IF_ERROR(ImportCacheFile(path, engine->cache(), CheckStoredRule));
  }
  ABSL_RETURN_IF_ERROR(ShareCache(config.sharing, engine->cache()));
  for (const std::unique_ptr<Device>& device : platform.devices()) {
    ABSL_RETURN_IF_ERROR(bench::CheckDevice(*device, platform, engine->verdicts()));
  }
  return engine;
}

// Dropping entries to make room would lose what was stored.
absl::Status CheckCacheFits(const HostAllocator& allocator) {
  if (allocator.used_bytes() < allocator.limit_bytes()) return absl::OkStatus();
  return ResourceExhausted("the stored autotune cache takes ", FormatBytes(allocator.used_bytes()),
                           " of memory, past the ", FormatBytes(allocator.limit_bytes()),
                           " of --max-memory; raise that, or lower --max-cache-size to drop the ",
                           "least used entries");
}

// CANCELLED if a stop signal comes meanwhile.
absl::Status LoadModels(const ServerConfig& config, ModelRepository& repository,
                        const sigset_t& stop_signals) {
  RunControl control;
  control.poll = [&] {
    const timespec no_wait{};
    if (sigtimedwait(&stop_signals, nullptr, &no_wait) > 0) control.cancellation.Cancel();
  };
  if (config.model_control_mode == "none" || config.model_control_mode == "poll") {
    repository.RefuseChanges(absl::UnavailableError(
        "calls cannot load or unload the repository's models under --model-control-mode " +
        config.model_control_mode));
  }
  return repository.LoadAll(control, config.first_models);
}

absl::Status CheckAllLoaded(const ModelRepository& repository) {
  const std::vector<ModelRepository::Failure> failures = repository.Failures();
  if (failures.empty()) return absl::OkStatus();
  Strings names;
  for (const auto& [name, version, reason] : failures) {
    names.push_back(version ? VersionedName(name, *version) : name);
  }
  return FailedPrecondition(
      "--model-repository has models that do not load: ", QuoteAll(names),
      "; the errors above say why, and --exit-on-error=false serves the rest");
}

std::jthread UnloadIdleModels(ModelTable& models, double seconds) {
  if (seconds == 0) return {};
  const std::chrono::duration<double> idle(seconds);
  const std::chrono::duration<double> interval(std::clamp(seconds / 8, 0.01, 10.0));
  return RepeatEvery(interval, [&models, idle](const std::stop_token& /*stop*/) {
    // If memory runs out now, the next round tries again.
    CatchExceptions([&] {
      models.UnloadIdle(idle);
      return absl::OkStatus();
    }).IgnoreError();
  });
}

// Gives load balancers time to notice that the server is unready. A second signal ends the wait.
void WaitWhileUnready(double seconds, const sigset_t& stop_signals) {
  const timespec wait = absl::ToTimespec(absl::Seconds(seconds));
  while (sigtimedwait(&stop_signals, nullptr, &wait) < 0 && errno == EINTR) {
  }
}

// A signal on the parent's death would come when the thread that started the server ends.
std::jthread StopWithParent(const ServerConfig& config) {
  if (config.parent_pid == 0) return {};
  return RepeatEvery(std::chrono::milliseconds(100),
                     [parent = config.parent_pid](const std::stop_token&) {
                       if (getppid() != parent) kill(getpid(), SIGTERM);
                     });
}

// Null if `listen` is off.
absl::StatusOr<std::unique_ptr<http::Server>> StartHttp(http::ServerOptions options,
                                                        http::Server::Handler handler) {
  if (options.listen == "off") return nullptr;
  return http::Server::Start(std::move(options), std::move(handler));
}

absl::Status Serve(const ServerConfig& config, const sigset_t& stop_signals) {
  const std::jthread parent_watch = StopWithParent(config);
  ABSL_ASSIGN_OR_RETURN(const AccessControl access,
                        AccessControl::Open(config.access, config.grpc.listen, config.http_listen));
  Platform platform(config.max_memory);
  ABSL_RETURN_IF_ERROR(Register(config, platform));
  const size_t base_bytes = AnonymousResidentBytes();
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, StartEngine(config, platform));
  ModelTable models(*engine, config.max_memory / 8);
  SequenceTable sequences(config.sequences);
  RequestCounts requests;
  MemoryGovernor memory({platform.allocator(), *engine, [&] { return models.EvictOldestRecent(); },
                         [&] { return requests.in_progress(); }},
                        base_bytes, config.grpc.stall_seconds);
  ABSL_RETURN_IF_ERROR(CheckCacheFits(platform.allocator()));
  RunMetrics runs;
  ModelRepository repository(config.model_repository, config.strict_readiness, platform, *engine,
                             models);
  Metrics metrics({*engine, models, sequences, platform, requests, memory.reads(), runs, access});
  std::atomic<bool> serving = false;
  constexpr int kMaxScrapers = 128;
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<http::Server> metrics_server,
                        StartHttp({config.metrics_listen, "--metrics-listen", nullptr, kMaxScrapers,
                                   config.grpc.stall_seconds},
                                  http::MakeMetricsHandler(
                                      metrics, [&] { return serving && repository.ready(); },
                                      IsLocal(config.metrics_listen))));
  const absl::Status loaded = LoadModels(config, repository, stop_signals);
  if (absl::IsCancelled(loaded)) {
    spdlog::info("stopping on a signal while loading models");
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(loaded);
  if (config.exit_on_error) {
    ABSL_RETURN_IF_ERROR(CheckAllLoaded(repository));
  }
  repository.PollEvery(config.repository_poll_seconds);
  const std::jthread unloader = UnloadIdleModels(models, config.idle_model_seconds);
  CallInterceptor interceptor(requests, access, config.grpc.max_calls);
  SharedMemory shared_memory(config.system_shared_memory);
  CallThreads threads;
  const ServerParts parts{platform, *engine,     models, sequences,     repository, runs,
                          access,   interceptor, memory, shared_memory, threads};
  const std::vector<Service> services = {MakeOpserveService(parts), MakeTuningService(parts),
                                         MakeBenchService(parts), kserve::MakeService(parts)};
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<GrpcServer> server,
                        GrpcServer::Start(config.grpc, services, parts));
  const GrpcOptions& limits = config.grpc;
  // Idle connections count too, and a probe must still get through when the calls are at their
  // limit.
  ABSL_ASSIGN_OR_RETURN(
      std::unique_ptr<http::Server> rest_server,
      StartHttp({config.http_listen, "--http-listen", access.tls.get(),
                 2 * limits.max_calls + kMaxScrapers, limits.stall_seconds, limits.drain_seconds,
                 limits.max_connection_age_seconds},
                http::MakeKServeHandler(services, parts,
                                        {limits.max_message_size, IsLocal(config.http_listen)})));
  if (rest_server != nullptr) spdlog::info("KServe is also on HTTP at {}", rest_server->address());
  serving = true;
  spdlog::info("opserve {} is serving on {} with metrics on {} and its cache in {}", Version(),
               server->address(), metrics_server ? metrics_server->address() : "off",
               config.engine.cache.folder.string());
  ABSL_ASSIGN_OR_RETURN(const int signal, WaitForSignalOrFault(stop_signals, platform));
  serving = false;
  server->ReportUnready();
  spdlog::info("stopping on signal {}", signal);
  WaitWhileUnready(config.unready_seconds, stop_signals);
  // Both transports drain at once. The other destructors then stop the workers and flush the cache.
  std::jthread rest_drain;
  if (rest_server != nullptr) rest_drain = std::jthread([&] { rest_server.reset(); });
  server.reset();
  return absl::OkStatus();
}

absl::StatusOr<int> Main(int argc, const char* const* argv) {
  ServerConfig config;
  if (const std::optional<int> exit_code = ParseConfig(argc, argv, config)) return *exit_code;
  StartLogging(config.log_format, config.log_level);
  SetLimits(config.limits);
  if (config.check_memory) EnableMemoryChecks();
  KeepHeapReserve();
  ABSL_RETURN_IF_ERROR(Serve(config, BlockStopSignals()));
  spdlog::info("stopped");
  return 0;
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) {
  const absl::StatusOr<int> exit_code =
      opserve::CatchExceptions([&] { return opserve::Main(argc, argv); });
  if (!exit_code.ok()) spdlog::critical(exit_code.status().message());
  return exit_code.value_or(1);
}
