#ifndef OPSERVE_CLIENT_CLI_COMMANDS_H_
#define OPSERVE_CLIENT_CLI_COMMANDS_H_

#include <string>
#include <vector>

#include "core/base/status.h"

namespace opserve::cli {

struct Arguments {
  std::string server = "127.0.0.1:8001";
  double timeout_seconds = 0;  // 0 for none.
  bool json = false;

  std::string target;  // A path, a model's name or handle, or an op's name.
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> constants;
  std::vector<std::string> fetch;
  std::string output;
  std::string device;
  std::string backend;
  bool reference = false;
  bool profile = false;
};

// Each returns what to print.
absl::StatusOr<std::string> Run(const Arguments& arguments);
absl::StatusOr<std::string> Load(const Arguments& arguments);
absl::StatusOr<std::string> Inspect(const Arguments& arguments);
absl::StatusOr<std::string> Tune(const Arguments& arguments);
absl::StatusOr<std::string> Unload(const Arguments& arguments);
absl::StatusOr<std::string> Models(const Arguments& arguments);
absl::StatusOr<std::string> Ops(const Arguments& arguments);
absl::StatusOr<std::string> Devices(const Arguments& arguments);
absl::StatusOr<std::string> CacheStats(const Arguments& arguments);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_COMMANDS_H_
