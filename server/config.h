#ifndef OPSERVE_SERVER_CONFIG_H_
#define OPSERVE_SERVER_CONFIG_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/autotune/sharing/sharing_options.h"
#include "core/base/limits.h"
#include "core/runtime/engine.h"
#include "server/auth/access_options.h"

namespace opserve {

struct ServerConfig {
  std::string listen = "127.0.0.1:8001";
  std::string metrics_listen = "127.0.0.1:8002";
  std::string health_listen = "off";
  std::string log_level = "info";
  std::string log_format = "text";
  std::vector<std::string> modules;
  std::string rules_file;  // Empty for the shipped rules.
  std::string model_repository;
  double repository_poll_seconds = 0;  // 0 for never.
  bool exit_on_error = true;
  bool strict_readiness = true;
  double idle_model_seconds = 3600;  // 0 for never.
  bool system_shared_memory = false;
  bool check_memory = false;
  AccessOptions access;
  std::vector<std::string> cache_imports;
  SharingOptions sharing;
  int threads = 0;
  uint64_t max_memory = 0;
  uint64_t max_message_size = uint64_t{1} << 30;
  int max_calls = 0;
  Limits limits;
  double stall_seconds = 20;
  double drain_seconds = 10;
  double unready_seconds = 0;
  double max_connection_age_seconds = 0;  // 0 for no limit.
  EngineConfig engine;
};

// Reads flags, then OPSERVE_* variables, then the --config file, with the first that is set
// winning. Returns an exit code if the program is to end, having said why.
std::optional<int> ParseConfig(int argc, const char* const* argv, ServerConfig& config);

}  // namespace opserve

#endif  // OPSERVE_SERVER_CONFIG_H_
