#ifndef OPSERVE_SERVER_GRPC_GRPC_OPTIONS_H_
#define OPSERVE_SERVER_GRPC_GRPC_OPTIONS_H_

#include <cstdint>
#include <string>

namespace opserve {

// The flags that the gRPC server follows. config.cc describes them.
struct GrpcOptions {
  std::string listen = "127.0.0.1:8001";
  std::string health_listen = "off";
  uint64_t max_memory = 0;
  uint64_t max_message_size = uint64_t{1} << 30;
  int max_calls = 0;
  double stall_seconds = 20;
  double drain_seconds = 10;
  double max_connection_age_seconds = 0;  // 0 for no limit.
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_GRPC_OPTIONS_H_
