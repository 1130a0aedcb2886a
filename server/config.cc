#include "server/config.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <limits>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/host.h"
#include "core/base/version.h"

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

class ConfigFile : public CLI::ConfigTOML {
 public:
  std::vector<CLI::ConfigItem> from_config(std::istream& file) const override {
    const std::string text(std::istreambuf_iterator<char>(file), {});
    std::istringstream clean(
        absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"), {{"\r", "\n"}}));
    std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(clean);
    for (CLI::ConfigItem& item : items) std::ranges::replace(item.name, '_', '-');
    // CLI11 would let the file win over a variable.
    std::erase_if(items, [](const CLI::ConfigItem& item) {
      return !Variable(VariableOf(item.name)).empty();
    });
    return items;
  }
};

// CLI11 passes over a variable that fails its check. Given as a value, it is reported.
void RefuseInvalidVariables(CLI::App& app) {
  for (CLI::Option* const option : app.get_options()) {
    const std::string value = Variable(option->get_envname());
    if (option->count() == 0 && !value.empty()) option->add_result(value)->run_callback();
  }
}

}  // namespace

std::optional<int> ParseConfig(int argc, const char* const* argv, ServerConfig& config) {
  const CgroupLimits limits = ReadCgroupLimits();
  config.threads = UsableCpus(limits);
  config.max_memory = UsableMemory(limits) / 2;
  std::string cache_dir = DefaultCacheDir();
  std::string tuning = "blocking";

  CLI::App app("Runs neural-network operators over gRPC, on kernels tuned for this machine.",
               "opserve-server");
  app.set_version_flag("--version", std::string(Version()));
  app.set_config("--config", "", "A TOML file whose keys are these flags")
      ->envname("OPSERVE_CONFIG");
  app.config_formatter(std::make_shared<ConfigFile>());
  app.allow_config_extras(CLI::config_extras_mode::error);
  const auto flag = [&app](const std::string& name, auto& value, const std::string& help) {
    return app.add_option("--" + name, value, help)
        ->envname(VariableOf(name))
        ->capture_default_str();
  };
  const CLI::AsSizeValue size(/*kb_is_1000=*/true);
  flag("listen", config.listen, "The gRPC address: HOST:PORT or unix:PATH");
  flag("metrics-listen", config.metrics_listen, "The HTTP address of /metrics, or off");
  flag("cache-dir", cache_dir, "The folder of the autotune cache");
  flag("tuning", tuning, "blocking tunes at first use; off runs the default tactics")
      ->check(CLI::IsMember({"blocking", "off"}));
  flag("threads", config.threads, "Compute threads in all")->check(CLI::Range(1, 4096));
  flag("workers", config.engine.workers, "Requests computed at once on each device")
      ->check(CLI::Range(1, 4096));
  flag("max-queue", config.engine.max_queue, "Requests that may wait for each device")
      ->check(CLI::Range(0, 65536));
  flag("max-memory", config.max_memory, "Host memory for tensors and weights, such as 2GiB")
      ->transform(size)
      ->check(CLI::Range(uint64_t{1} << 20, uint64_t{1} << 48));
  flag("max-message-size", config.max_message_size, "The largest request or response")
      ->transform(size)
      // Protobuf stops at 2 GiB, and a response has more in it than its tensors.
      ->check(CLI::Range(uint64_t{1} << 20, uint64_t{2000} << 20));
  flag("max-loop-iterations", config.engine.max_loop_iterations, "The most that one loop may run")
      ->check(CLI::PositiveNumber);
  flag("drain-seconds", config.drain_seconds, "How long running calls get after SIGTERM")
      ->check(CLI::Range(0.0, 86400.0));
  flag("backend-module", config.modules, "A backend to load: PATH or PATH?OPTIONS");
  flag("log-level", config.log_level, "What to log")
      ->transform(CLI::IsMember({"debug", "info", "warn", "error"}, CLI::ignore_case));
  try {
    app.parse(argc, argv);
    RefuseInvalidVariables(app);
    if (config.engine.workers > config.threads) {
      throw CLI::ValidationError(
          "--workers", absl::StrCat(config.engine.workers, " is more than the ", config.threads,
                                    " of --threads"));
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  config.engine.cache_dir = cache_dir;
  config.engine.tuning = tuning == "off" ? TuningMode::kOff : TuningMode::kBlocking;
  config.engine.max_output_bytes = config.max_message_size;
  return std::nullopt;
}

}  // namespace opserve
