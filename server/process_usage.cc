#include "server/process_usage.h"

#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>

namespace opserve {

ProcessUsage ReadProcessUsage() {
  ProcessUsage usage;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> usage.resident_bytes;
    if (word == "Threads:") status >> usage.threads;
  }
  usage.resident_bytes *= 1024;
  std::error_code error;
  for (std::filesystem::directory_iterator file("/proc/self/fd", error), end; file != end;
       file.increment(error)) {
    ++usage.open_files;
  }
  usage.cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return usage;
}

}  // namespace opserve
