#ifndef OPSERVE_SERVER_TRITON_FLAGS_H_
#define OPSERVE_SERVER_TRITON_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

#include "server/config.h"

namespace opserve {

// Triton's launch flags that have no flag of ours with the same meaning.
struct TritonFlags {
  // One of the three listeners.
  struct Endpoint {
    std::optional<std::string> address;
    std::optional<int> port;
    std::optional<bool> allowed;
  };

  // Turns them into our own settings.
  absl::Status ApplyTo(ServerConfig& config) const;

  Endpoint http;
  Endpoint grpc;
  Endpoint metrics;
  std::vector<std::string> load_models;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_TRITON_FLAGS_H_
