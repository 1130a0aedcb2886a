#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <optional>

#include "core/backends/cpu/cpu_device.h"
#include "core/base/exceptions.h"
#include "core/base/numbers.h"
#include "core/base/version.h"
#include "core/kernel/module.h"
#include "core/ops/ops.h"
#include "server/config.h"
#include "server/grpc_server.h"
#include "server/handlers.h"
#include "server/metrics.h"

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

// Otherwise each request's tensors are mapped afresh, and cost a page fault per 4 KiB.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

absl::Status Register(const ServerConfig& config, Platform& platform) {
  ABSL_RETURN_IF_ERROR(RegisterOps(platform.ops()));
  ABSL_RETURN_IF_ERROR(RegisterCpu(platform, config.threads / config.engine.workers));
  for (const std::string& module : config.modules) {
    ABSL_RETURN_IF_ERROR(LoadBackendModule(module, platform));
  }
  for (const std::unique_ptr<Device>& device : platform.devices()) {
    spdlog::info("device {}: {}; memory {}", device->info().name(), device->info().fingerprint,
                 FormatBytes(device->info().memory_bytes));
  }
  return absl::OkStatus();
}

absl::Status Serve(const ServerConfig& config, const sigset_t& stop_signals) {
  Platform platform(config.max_memory);
  ABSL_RETURN_IF_ERROR(Register(config, platform));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine,
                        Engine::Start(platform, config.engine));
  ModelTable models(*engine, config.max_memory / 8);
  platform.allocator().set_reclaimer(
      [&] { return models.EvictOldestRecent() || engine->EvictOldestPlan(); });
  RequestCounts requests;
  std::optional<MetricsServer> metrics;
  if (config.metrics_listen != "off") {
    ABSL_ASSIGN_OR_RETURN(metrics,
                          MetricsServer::Start(config.metrics_listen,
                                               {*engine, models, platform.allocator(), requests}));
  }
  Handlers handlers(platform, *engine, models);
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<GrpcServer> server,
                        GrpcServer::Start(config, handlers, requests));
  spdlog::info("opserve {} is serving on {} with metrics on {} and its cache in {}", Version(),
               server->address(), metrics ? metrics->address() : "off",
               config.engine.cache_dir.string());
  int signal = 0;
  sigwait(&stop_signals, &signal);
  // The destructors do it, in this order: drain the calls, stop the workers, flush the cache.
  spdlog::info("stopping on signal {}", signal);
  return absl::OkStatus();
}

absl::StatusOr<int> Main(int argc, const char* const* argv) {
  ServerConfig config;
  if (const std::optional<int> exit_code = ParseConfig(argc, argv, config)) return *exit_code;
  spdlog::set_level(spdlog::level::from_str(config.log_level));
  KeepFreedMemory();
  ABSL_RETURN_IF_ERROR(Serve(config, BlockStopSignals()));
  spdlog::info("stopped");
  return 0;
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) {
  const absl::StatusOr<int> exit_code = opserve::CatchExceptions([&] {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("opserve"));
    return opserve::Main(argc, argv);
  });
  if (!exit_code.ok()) spdlog::critical(exit_code.status().message());
  return exit_code.value_or(1);
}
