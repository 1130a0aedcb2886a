#ifndef OPSERVE_SERVER_MEMORY_PROCESS_USAGE_H_
#define OPSERVE_SERVER_MEMORY_PROCESS_USAGE_H_

#include <cstdint>
#include <optional>

// What the kernel counts for this process. A figure that cannot be read is 0.

namespace opserve {

struct ProcessUsage {
  uint64_t resident_bytes = 0;
  uint64_t threads = 0;
  uint64_t open_files = 0;
  double cpu_seconds = 0;
};

ProcessUsage ReadProcessUsage();

// These two functions take only microseconds, so they can be polled.

// The resident memory that no file backs.
uint64_t AnonymousResidentBytes();

// How much more may be mapped under `ulimit -v` and `ulimit -d`, or nothing if neither is set. A
// margin is left for the libraries, which crash when they get no memory or no thread.
std::optional<uint64_t> SpareAddressSpace();

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_PROCESS_USAGE_H_
