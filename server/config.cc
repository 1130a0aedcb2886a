#include "server/config.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <map>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/host.h"
#include "core/base/suggest.h"
#include "core/base/text.h"
#include "core/base/topology.h"
#include "core/base/version.h"
#include "core/tensor/shape.h"
#include "server/config_values.h"
#include "server/triton_flags.h"

namespace opserve {
namespace {

std::string VariableOf(std::string_view flag) {
  return "OPSERVE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(flag, {{"-", "_"}}));
}

std::string Variable(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

std::filesystem::path DefaultCacheDir() {
  const std::string xdg = Variable("XDG_CACHE_HOME");
  return std::filesystem::path(xdg.empty() ? Variable("HOME") + "/.cache" : xdg) / "opserve";
}

std::map<std::string, TuningMode> TuningModes() {
  using enum TuningMode;
  std::map<std::string, TuningMode> modes;
  for (const TuningMode mode : {kBackground, kBlocking, kFrozen, kOff}) {
    modes.emplace(Name(mode), mode);
  }
  return modes;
}

class TomlConfig : public CLI::ConfigTOML {
 public:
  std::vector<CLI::ConfigItem> from_config(std::istream& file) const override {
    const std::string text(std::istreambuf_iterator<char>(file), {});
    text_ = DecodeText(text).text;
    std::istringstream clean(text_);
    std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(clean);
    // The parser marks the start and the end of a table with items of its own.
    std::erase_if(
        items, [](const CLI::ConfigItem& item) { return item.name == "++" || item.name == "--"; });
    for (CLI::ConfigItem& item : items) {
      std::ranges::replace(item.name, '_', '-');
      if (item.parents == std::vector<std::string>{"server"}) item.parents.clear();
    }
    // CLI11 would let the file win over a variable.
    std::erase_if(items, [](const CLI::ConfigItem& item) {
      return !Variable(VariableOf(item.name)).empty();
    });
    return items;
  }

  const std::string& text() const { return text_; }

 private:
  mutable std::string text_;
};

CLI::Validator SizeValue() {
  return {[](std::string& text) {
            const absl::StatusOr<uint64_t> bytes = ParseSize(text);
            if (bytes.ok()) text = absl::StrCat(*bytes);
            return std::string(bytes.status().message());
          },
          ""};
}

// The parser's own words for a type say little, and the help texts give the ranges that matter.
void SimplifyHelp(CLI::App& app) {
  for (CLI::Option* const option : app.get_options()) {
    if (option->get_expected_min() == 0) continue;
    const std::string& given = option->get_default_str();
    const std::string& variable = option->get_envname();
    option->option_text(absl::StrCat(
        given.empty() || given == "{}" || given == "[]" ? "VALUE" : absl::StrCat("[", given, "]"),
        variable.empty() ? "" : absl::StrCat(" (Env:", variable, ")")));
  }
  app.footer(
      "Example:\n  opserve-server --model-repository models --http-port 8000 --max-memory 4GiB");
}

std::string DescribeUnknownKey(const CLI::App& app, std::string_view message) {
  const std::string key(absl::StripPrefix(message, "INI was not able to parse "));
  Strings known;
  for (const CLI::Option* const option : app.get_options())
    known.push_back(option->get_single_name());
  const std::string hint = Suggest(key, known);
  return absl::StrCat("'", key, "' is not a flag and its value",
                      hint.starts_with("; did") ? hint : "");
}

// CLI11 silently ignores an environment variable that fails its check. Passing it as a value makes
// CLI11 report it.
void RefuseInvalidVariables(CLI::App& app) {
  for (CLI::Option* const option : app.get_options()) {
    const std::string value = Variable(option->get_envname());
    if (option->count() == 0 && !value.empty()) option->add_result(value)->run_callback();
  }
}

void RefuseContradictions(const ServerConfig& config, int workers) {
  if (workers > config.threads) {
    throw CLI::ValidationError(
        "--workers", absl::StrCat(workers, " is more than the ", config.threads, " of --threads"));
  }
  const AccessOptions& access = config.access;
  if (access.certificate_file.empty()) {
    if (!access.key_file.empty()) throw CLI::RequiresError("--tls-key-file", "--tls-cert-file");
    if (!access.client_ca_file.empty()) {
      throw CLI::RequiresError("--tls-client-ca-file", "--tls-cert-file");
    }
  } else if (access.key_file.empty()) {
    throw CLI::RequiresError("--tls-cert-file", "--tls-key-file");
  }
}

}  // namespace

std::optional<int> ParseConfig(int argc, const char* const* argv, ServerConfig& config) {
  const CgroupLimits limits = ReadCgroupLimits();
  config.threads = UsableCpus(limits);
  config.max_memory = UsableMemory(limits) / 2;
  std::string cache_dir = DefaultCacheDir();
  std::string spill_dir;
  const std::map<std::string, TuningMode> modes = TuningModes();
  std::string tuning(Name(config.engine.tuning));
  uint64_t tuning_memory = 0;
  std::string anonymous_role;
  int workers = 0;
  std::optional<size_t> max_queue;

  CLI::App app("Runs neural-network operators over gRPC, on kernels tuned for this machine.",
               "opserve-server");
  app.set_version_flag("--version", std::string(Version()));
  app.set_config("--config", "", "A TOML file whose keys are these flags")
      ->envname("OPSERVE_CONFIG");
  const auto toml = std::make_shared<TomlConfig>();
  app.config_formatter(toml);
  app.allow_config_extras(CLI::config_extras_mode::error);
  const auto flag = [&app](const std::string& name, auto& value, const std::string& help) {
    return app.add_option("--" + name, value, help)
        ->envname(VariableOf(name.substr(0, name.find(','))))
        ->capture_default_str();
  };
  const CLI::Validator size = SizeValue();
  flag("listen", config.grpc.listen, "The gRPC address: HOST:PORT or unix:PATH");
  flag("http-listen", config.http_listen,
       "The address of KServe's protocol over HTTP: HOST:PORT, or off");
  flag("metrics-listen", config.metrics_listen,
       "The HTTP address of /metrics, health and the status page, or off");
  TritonFlags triton;
  for (const auto& [name, endpoint] : std::map<std::string, TritonFlags::Endpoint*>{
           {"http", &triton.http}, {"grpc", &triton.grpc}, {"metrics", &triton.metrics}}) {
    // Kubernetes sets variables such as OPSERVE_HTTP_PORT for a Service of that name, so these have
    // none.
    app.add_option("--" + name + "-port", endpoint->port, "As Triton's: changes only the port")
        ->check(CLI::Range(0, 65535));
    app.add_option("--" + name + "-address", endpoint->address,
                   "As Triton's: changes only the host");
    app.add_option("--allow-" + name, endpoint->allowed, "As Triton's: true or false");
  }
  flag("health-listen", config.grpc.health_listen,
       "A gRPC address with health alone and no TLS, or off");
  flag("cache-dir", cache_dir, "The folder of the autotune cache");
  flag("spill-dir", spill_dir,
       "Where the originals of packed weights go, in files without names; off keeps them in "
       "memory. The default is --cache-dir");
  flag("max-cache-size", config.engine.cache.max_bytes, "The most that the autotune cache may hold")
      ->transform(size)
      ->check(CLI::Range(uint64_t{4} << 10, uint64_t{1} << 40));
  flag("cache-import", config.cache_imports,
       "An export to merge into the autotune cache at the start");
  flag("tuning", tuning,
       "background answers at once and tunes when idle; blocking tunes at first use; frozen uses "
       "the cache and never changes it; off runs the default tactics")
      ->transform(CLI::IsMember(modes, CLI::ignore_case));
  flag("tuning-share", config.engine.tuning_share,
       "The share of a busy device's time that background tuning may take")
      ->check(CLI::Range(0.0, 1.0));
  flag("tuning-cores", config.engine.tuning_cores,
       "The processor time that background tuning may take, in cores, even when the server is idle")
      ->check(CLI::Range(0.001, 4096.0));
  flag("tuning-memory", tuning_memory,
       "The memory that background tuning may take; 0 is a quarter of --max-memory")
      ->transform(size);
  flag("rules", config.rules_file, "A file of tactic bans and pins, in place of the shipped ones");
  SharingOptions& sharing = config.sharing;
  flag("shared-cache", sharing.url,
       "A Valkey or Redis server that replicas share: redis://HOST:PORT, or rediss:// for TLS");
  flag("shared-cache-password-file", sharing.password_file, "A file that holds its password");
  flag("shared-cache-ca-file", sharing.ca_file, "The authorities to trust for its certificate");
  flag("shared-cache-cert-file", sharing.certificate_file, "The certificate to show it");
  flag("shared-cache-key-file", sharing.key_file, "The key of that certificate");
  flag("shared-cache-lease-seconds", sharing.lease_seconds,
       "How long a replica that has died keeps the others from tuning a problem")
      ->check(CLI::Range(0.5, 3600.0));
  flag("model-repository,--model-store", config.model_repository,
       "A folder of NAME/VERSION/ models to load");
  flag("model-control-mode", config.model_control_mode,
       "As Triton's: none or poll refuse loads by calls, and explicit starts with --load-model "
       "alone")
      ->transform(CLI::IsMember({"none", "poll", "explicit"}, CLI::ignore_case));
  flag("load-model", triton.load_models,
       "A model to load at the start in the mode explicit, or * for all");
  flag("repository-poll-seconds,--repository-poll-secs", config.repository_poll_seconds,
       "How often to look for changes in that folder; 0 is never")
      ->check(CLI::Range(0.0, 86400.0));
  flag("exit-on-error", config.exit_on_error,
       "Whether a model of that folder that does not load stops the start")
      ->default_str("true");
  flag("strict-readiness", config.strict_readiness,
       "Whether the server is unready while a model of that folder fails to serve")
      ->default_str("true");
  flag("idle-model-seconds", config.idle_model_seconds,
       "When a model without a name that nobody uses is unloaded; 0 is never")
      ->check(CLI::Range(0.0, 1e9));
  flag("idle-sequence-seconds", config.sequences.idle_seconds,
       "When a sequence that gets no call is closed; 0 is never")
      ->check(CLI::Range(0.0, 1e9));
  app.add_flag("--system-shared-memory", config.system_shared_memory,
               "Let KServe clients on this host pass tensors in POSIX shared memory")
      ->envname(VariableOf("system-shared-memory"));
  app.add_flag("--check-memory", config.check_memory,
               "Check each kernel's use of memory; for tests, and many times as slow")
      ->envname(VariableOf("check-memory"));
  AccessOptions& access = config.access;
  // An unset shell variable must not turn a check off.
  const CLI::Validator not_empty(
      [](const std::string& path) { return path.empty() ? "the path is empty" : ""; }, "");
  flag("tls-cert-file", access.certificate_file, "The server's certificate chain; turns TLS on")
      ->check(not_empty);
  flag("tls-key-file", access.key_file, "The key of that certificate")->check(not_empty);
  flag("tls-client-ca-file", access.client_ca_file,
       "Admit only clients with a certificate from these authorities")
      ->check(not_empty);
  flag("token-file", access.token_file, "Lines of ROLE TOKEN; calls must carry one of the tokens")
      ->check(not_empty);
  flag("anonymous-role", anonymous_role,
       "What callers may do without tokens or client certificates; by default admin on loopback or "
       "a Unix socket, else user")
      ->transform(CLI::IsMember({"user", "admin"}, CLI::ignore_case));
  flag("warm-shapes", config.engine.warm_shapes,
       "How many of a model's hot shapes are made ready when it loads")
      ->check(CLI::Range(0, 4096));
  const CLI::Option* const threads =
      flag("threads", config.threads, "Compute threads in all")->check(CLI::Range(1, 4096));
  flag("workers", workers,
       "Requests computed at once on each device; 0 follows the load on the CPU, and is 1 on a GPU")
      ->check(CLI::Range(0, 4096));
  flag("max-queue", max_queue,
       "Requests that may wait for each device; by default one for each 256KiB of "
       "--max-memory, from 128 to 4096")
      ->check(CLI::Range(0, 65536));
  flag("max-sequences", config.sequences.max_sequences, "The most sequences open at once")
      ->check(CLI::Range(0, 65536));
  flag("max-calls", config.grpc.max_calls,
       "Calls in progress; 0 is 1024 or twice --max-queue, whichever is more")
      ->check(CLI::Range(0, 1 << 20));
  flag("max-memory", config.max_memory, "Host memory in all, such as 2GiB")
      ->transform(size)
      ->check(CLI::Range(uint64_t{1} << 20, uint64_t{1} << 48));
  flag("max-message-size", config.grpc.max_message_size, "The largest request or response")
      ->transform(size)
      // Protobuf stops at 2 GiB, and a response has more in it than its tensors.
      ->check(CLI::Range(uint64_t{1} << 20, uint64_t{2000} << 20));
  flag("max-loop-iterations", config.engine.max_loop_iterations, "The most that one loop may run")
      ->check(CLI::PositiveNumber);
  Limits& most = config.limits;
  flag("max-request-memory", most.request_bytes,
       "The memory that one request's tensors may take; 0 is all of --max-memory")
      ->transform(size);
  flag("max-ops", most.ops, "The most ops in one graph")->check(CLI::Range(1, 1 << 24));
  flag("max-op-work", most.op_work, "The most multiply-adds in one op")->check(CLI::PositiveNumber);
  flag("max-rank", most.rank, "The most dimensions of a tensor")
      ->check(CLI::Range(size_t{1}, size_t{kMaxRank}));
  flag("max-nesting", most.nesting, "How deep a model's branches, loops and functions may nest")
      ->check(CLI::Range(0, 100));
  flag("max-models", most.models, "The most models loaded at once")->check(CLI::Range(0, 1 << 24));
  flag("max-plans", most.plans, "The most plans kept ready")->check(CLI::Range(1, 1 << 24));
  flag("stall-seconds", config.grpc.stall_seconds,
       "How long a message to or from a client may make no progress before its call is ended")
      ->check(CLI::Range(0.1, 86400.0));
  flag("drain-seconds", config.grpc.drain_seconds, "How long running calls get after SIGTERM")
      ->check(CLI::Range(0.0, 86400.0));
  flag("unready-seconds", config.unready_seconds,
       "How long after SIGTERM new calls are still taken, while health says NOT_SERVING")
      ->check(CLI::Range(0.0, 86400.0));
  flag("max-connection-age-seconds", config.grpc.max_connection_age_seconds,
       "When a client is asked to reconnect, and so finds new replicas; 0 is never")
      ->check(CLI::Range(0.0, 86400.0));
  flag("log-format", config.log_format, "How to log: text or json")
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case));
  flag("backend-module", config.modules, "A backend to load: PATH or PATH?OPTIONS");
  flag("log-level", config.log_level, "What to log: debug, info, warn or error")
      ->transform(CLI::IsMember({"debug", "info", "warn", "warning", "error"}, CLI::ignore_case));
  app.add_option("--parent-pid", config.parent_pid,
                 "Stop once this process is no longer the server's parent")
      ->check(CLI::PositiveNumber);
  SimplifyHelp(app);
  const auto refuse = [&](const std::string& message) {
    const std::string line = FindLineOf(message, toml->text());
    std::cerr << (line.empty() ? "" : app.get_config_ptr()->as<std::string>() + ", ") << line
              << message << "\nRun with --help for more information.\n";
    return 2;
  };
  try {
    app.parse(argc, argv);
    RefuseInvalidVariables(app);
    RefuseContradictions(config, workers);
  } catch (const CLI::ConfigError& error) {
    return refuse("--config: " + DescribeUnknownKey(app, error.what()));
  } catch (const CLI::ParseError& error) {
    return error.get_exit_code() == 0 ? app.exit(error) : refuse(error.what());
  }
  if (const absl::Status status = triton.ApplyTo(config); !status.ok())
    return refuse(std::string(status.message()));
  if (config.log_level == "warning") config.log_level = "warn";
  if (!anonymous_role.empty()) {
    access.anonymous_role = anonymous_role == "admin" ? Role::kAdmin : Role::kUser;
  }
  config.engine.cache.folder = cache_dir;
  if (spill_dir != "off") config.engine.spill_folder = spill_dir.empty() ? cache_dir : spill_dir;
  config.engine.tuning = modes.at(tuning);
  config.engine.tuning_memory = tuning_memory == 0 ? config.max_memory / 4 : tuning_memory;
  // A waiting request has a thread, which takes a fraction of this. Its tensors are counted apart.
  constexpr uint64_t kBytesPerWaiter = 256 << 10;
  const size_t queue =
      max_queue.value_or(std::clamp<uint64_t>(config.max_memory / kBytesPerWaiter, 128, 4096));
  // A client holds each of its sequences with a call.
  if (config.grpc.max_calls == 0) {
    config.grpc.max_calls = std::max(
        1024, 2 * static_cast<int>(std::max<size_t>(queue, config.sequences.max_sequences)));
  }
  config.engine.device_pools = {.workers = std::max(workers, 1), .max_queue = queue};
  config.engine.host_pool = config.engine.device_pools;
  if (workers > 0) {
    config.threads_per_request = config.threads / workers;
  } else {
    config.threads_per_request =
        threads->empty() ? ThreadsForOneRequest(config.threads, ReadCpuTopology(AllowedCpus()))
                         : config.threads;
    config.engine.host_pool.workers = config.threads;
    config.engine.host_pool.shared_threads = config.threads_per_request;
  }
  config.grpc.max_memory = config.max_memory;
  config.engine.max_output_bytes = config.grpc.max_message_size;
  return std::nullopt;
}

}  // namespace opserve
