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
#include "server/grpc/grpc_options.h"
#include "server/models/sequence_table.h"

namespace opserve {

// The server's settings. The flags' help texts in config.cc describe them.
struct ServerConfig {
  std::string metrics_listen = "127.0.0.1:8002";
  std::string http_listen = "off";
  std::string log_level = "info";
  std::string log_format = "text";
  std::vector<std::string> modules;
  std::string rules_file;  // Empty for the shipped rules.
  std::string model_repository;
  double repository_poll_seconds = 0;                    // 0 for never.
  std::string model_control_mode;                        // Empty unless it is given.
  std::optional<std::vector<std::string>> first_models;  // Those to load at the start, if not all.
  bool exit_on_error = true;
  bool strict_readiness = true;
  double idle_model_seconds = 3600;  // 0 for never.
  SequenceOptions sequences;
  bool system_shared_memory = false;
  bool check_memory = false;
  GrpcOptions grpc;
  AccessOptions access;
  std::vector<std::string> cache_imports;
  SharingOptions sharing;
  int threads = 0;
  int threads_per_request = 0;  // The most that one request uses.
  uint64_t max_memory = 0;
  Limits limits;
  double unready_seconds = 0;
  int parent_pid = 0;  // 0 for none.
  EngineConfig engine;
};

// Reads the settings. A flag overrides an OPSERVE_* variable, which overrides the --config file. If
// the program should exit, it prints the reason and returns the exit code.
std::optional<int> ParseConfig(int argc, const char* const* argv, ServerConfig& config);

}  // namespace opserve

#endif  // OPSERVE_SERVER_CONFIG_H_
