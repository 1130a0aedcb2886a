#ifndef OPSERVE_SERVER_PROCESS_USAGE_H_
#define OPSERVE_SERVER_PROCESS_USAGE_H_

#include <cstdint>

namespace opserve {

// What the kernel counts for this process. A figure that cannot be read is 0.
struct ProcessUsage {
  uint64_t resident_bytes = 0;
  uint64_t threads = 0;
  uint64_t open_files = 0;
  double cpu_seconds = 0;
};

ProcessUsage ReadProcessUsage();

}  // namespace opserve

#endif  // OPSERVE_SERVER_PROCESS_USAGE_H_
